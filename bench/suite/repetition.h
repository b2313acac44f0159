#pragma once

#include <vector>

#include "psbench/bench/cluster/protocol.h"
#include "psbench/results/model.h"

namespace psbench::bench {

// The reports are those of all tasks, in the order of Job::tasks().

results::Repetition figures_of(const Workload& workload,
                               const std::vector<protocol::Report>& reports);

/// Puts what the tasks say about themselves into the case.
void record_tasks(const Workload& workload, const std::vector<protocol::Report>& reports,
                  results::Case& measured);

/// Does both.
void add_repetition(const Workload& workload, const std::vector<protocol::Report>& reports,
                    results::Case& measured);

}  // namespace psbench::bench
