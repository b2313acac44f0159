// The cluster files of MPI, Nabu, AutoDist, Parallax and TensorFlow; see
// docs/reference/clusters.md.
#pragma once

#include <string>
#include <vector>

#include "psbench/base/text_file.h"
#include "psbench/bench/launch/cluster.h"

namespace psbench::bench {

struct ClusterFile {
  Cluster cluster;
  std::vector<std::string> warnings;
};

/// Detects the format from the text, as read_text_file() returns it. Throws FileError, which names
/// the file and the line.
ClusterFile parse_cluster_file(const std::string& text, const std::string& name);

}  // namespace psbench::bench
