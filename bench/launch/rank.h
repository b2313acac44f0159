#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/launch/cluster.h"

namespace psbench::bench {

/// This process's place among several that were all started with the same command line.
struct Rank {
  std::string launcher;  ///< Such as "mpirun", "torchrun" or "TF_CONFIG".
  /// 0 coordinates. Nothing for a process that takes no part.
  std::optional<std::uint32_t> number;
  Cluster cluster;  ///< A host for each rank. They are nameless unless the launcher names them.
  std::string job;  ///< Fit for a file's name, and the same in all of them.
  bool all_here = false;
  std::string rendezvous_address;  ///< HOST:PORT, if the launcher has one to spare.
  /// What to meet there with if the user gives no secret. Anyone could work it out.
  std::string common_token;
  bool starts_together = true;  ///< Or else each rank may wait for a machine of its own.
  /// Its variables may be inherited by commands that name their hosts themselves.
  bool yields_to_flags = false;

  /// Where the launcher's variables may be the same in two jobs, lets the flags tell them apart.
  void tie_to(const std::vector<std::string>& command_line);
};

/// By the environment. Nothing if this process is alone. Throws UsageError.
std::optional<Rank> find_rank();

/// For a process that is alone: a warning, if its variables suggest that it was meant not to be.
std::optional<std::string> doubt_about_being_alone();

}  // namespace psbench::bench
