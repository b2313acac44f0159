#pragma once

#include "psbench/bench/traces/job_schedule.h"
#include "psbench/bench/traces/rank_trace.h"

namespace psbench::bench {

/// Makes one schedule of some or all ranks' traces. `ranks_if_unknown` is 0 if the user has not
/// said. Throws UsageError.
JobSchedule schedule_of_traces(const std::vector<RankTrace>& traces,
                               std::uint32_t ranks_if_unknown);

}  // namespace psbench::bench
