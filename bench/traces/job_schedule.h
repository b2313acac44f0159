#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/patterns/schedule/replay.h"

namespace psbench::bench {

/// A schedule that was read or generated, and is known not to deadlock.
struct JobSchedule {
  /// Throws UsageError.
  JobSchedule(const Schedule& made, std::vector<std::string> remarks);

  SharedSchedule schedule;
  std::vector<std::string> notes;  ///< What was assumed or left out.
  std::vector<std::string> files;  ///< The files that were read.
  /// For a KV cache, this is what all ranks send for the mean request.
  std::optional<std::uint64_t> request_bytes;
};

}  // namespace psbench::bench
