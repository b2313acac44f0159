#pragma once

#include <string>

#include "psbench/bench/launch/cluster_files/cluster_file.h"

namespace psbench::bench {

/// Reads the value of --hosts: a list, a cluster file's name, or such a file's text. Throws
/// UsageError and FileError.
ClusterFile read_hosts_flag(const std::string& value);

}  // namespace psbench::bench
