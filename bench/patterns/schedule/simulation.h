// Runs a schedule on a network that takes no time.
#pragma once

#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {

/// Throws UsageError, which names the ranks and their operations, if the schedule would deadlock or
/// its ranks disagree about an operation.
void check_for_deadlock(const Schedule& schedule);

/// Returns how long the mean of the first `steps` steps would take if only compute gaps took time.
/// That includes the time for which ranks wait for each other's gaps.
double compute_bound_seconds(const Schedule& schedule, std::uint64_t steps);

}  // namespace psbench::bench
