#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "psbench/bench/layout/cluster.h"

namespace psbench::bench {

/// This process's place among several that were all started with the same command line.
struct Rank {
  std::string launcher;  ///< "mpirun", "srun" or "TF_CONFIG".
  /// 0 coordinates. Nothing for a process that takes no part.
  std::optional<std::uint32_t> number;
  Cluster cluster;  ///< A host for each rank. They are nameless unless the launcher names them.
  std::string job;  ///< Fit for a file's name, and the same in all of them.
  bool all_here = false;
  std::string meeting_address;  ///< HOST:PORT, if the launcher has one to spare.
};

/// By the environment. Nothing if this process is alone. Throws UsageError.
std::optional<Rank> find_rank();

}  // namespace psbench::bench
