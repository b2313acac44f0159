#pragma once

#include <vector>

#include "psbench/bench/cluster/protocol.h"
#include "psbench/results/model.h"

namespace psbench::bench {

/// Turns the reports of all tasks, in the order of Job::tasks(), into a repetition of the case.
void add_repetition(const Workload& workload, const std::vector<protocol::Report>& reports,
                    results::Case& measured);

}  // namespace psbench::bench
