#pragma once

#include <numeric>

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/study/case_plan.h"
#include "psbench/results/analysis/statistics.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

results::Disturbance disturbance_of(const std::map<std::string, results::Counters>& by_host,
                                    double timed_seconds);

/// Puts what the tasks say about themselves, and what the hosts counted, into the case. Returns the
/// figures of the timed part.
results::Repetition record_timing(const Workload& workload, const Timing& timing,
                                  results::Case& measured);

/// Adds such figures to the case's repetitions.
void add_repetition(const Workload& workload, results::Repetition figures, results::Case& measured);

/// Whether the workload has several workers that can run at different rates.
bool has_shares(const Workload& workload);

/// Sets `worker_shares` and `fairness` from the workers' rates over the same time.
template <class Figures>
void record_shares(std::vector<double> rates, Figures& figures) {
  const double sum = std::reduce(rates.begin(), rates.end());
  if (!(sum > 0)) return;
  figures.fairness = results::jain_index(rates);
  for (double& rate : rates) rate /= sum;
  figures.worker_shares = std::move(rates);
}

}  // namespace psbench::bench
