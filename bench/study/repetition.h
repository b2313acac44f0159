#pragma once

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/study/case_plan.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

results::Disturbance disturbance_of(const std::map<std::string, results::Counters>& by_host,
                                    double timed_seconds);

/// Puts what the tasks say about themselves, and what the hosts counted, into the case. Returns the
/// figures of the timed part.
results::Repetition record_timing(const Workload& workload, const Timing& timing,
                                  results::Case& measured);

/// Does the same, and adds those figures to the case's repetitions.
void add_repetition(const Workload& workload, const Timing& timing, results::Case& measured);

}  // namespace psbench::bench
