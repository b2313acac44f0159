#pragma once

#include <vector>

#include "psbench/bench/patterns/schedule/schedule.h"
#include "psbench/bench/spec/jobs/generators.h"

namespace psbench::bench {

/// Where a token goes in an expert group. Both lists have an entry for each of its ranks.
struct Routing {
  /// Throws UsageError if the model's experts cannot be spread over the group.
  explicit Routing(const GeneratedJob& job);

  std::vector<double> chosen_experts;  ///< How many of the rank's experts a token chooses.
  std::vector<double> reach;           ///< The probability that it chooses any of them.
};

/// Makes the all-to-all in which every rank sends `bytes[j]` to rank j, or with `returns` gets that
/// back from it.
ScheduledOperation all_to_all_of(const std::vector<std::uint64_t>& bytes, std::uint32_t groups,
                                 bool returns);

}  // namespace psbench::bench
