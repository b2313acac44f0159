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
  /// Rank 0 is the coordinator. A process that takes no part has no number.
  std::optional<std::uint32_t> number;
  Cluster cluster;  ///< One host for each rank, named only if the launcher names them.
  std::string job;  ///< The job's id, which is the same in all ranks and safe in a file name.
  bool all_here = false;
  std::string rendezvous_address;  ///< HOST:PORT, if the launcher provides a free port.
  /// The token for the rendezvous if the user gives no secret. Anyone could derive it.
  std::string common_token;
  bool starts_together = true;  ///< If false, each rank may be queued for its own machine.
  /// Flags that name hosts take precedence, since an unrelated command may inherit its variables.
  bool yields_to_flags = false;

  /// Mixes the command line into the job's id, if two jobs could have the same launcher variables.
  void tie_to(const std::vector<std::string>& command_line);
};

/// Reads the rank from the environment; nothing if this process is alone. Throws UsageError.
std::optional<Rank> find_rank();

/// Returns a warning if a lone process's variables suggest that it was meant to have peers.
std::optional<std::string> doubt_about_being_alone();

}  // namespace psbench::bench
