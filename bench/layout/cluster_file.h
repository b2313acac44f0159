// The cluster files of MPI, Nabu, AutoDist, Parallax and TensorFlow; see docs/clusters.md.
#pragma once

#include <string>
#include <vector>

#include "psbench/bench/layout/cluster.h"

namespace psbench::bench {

struct ClusterFile {
  Cluster cluster;
  std::vector<std::string> warnings;
};

/// Tells the format by the content, as results::read_text_file() gives it. Throws
/// results::FileError, which names the file and the line.
ClusterFile parse_cluster_file(const std::string& text, const std::string& name);

}  // namespace psbench::bench
