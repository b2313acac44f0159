#include "psbench/results/analysis/metric.h"

#include <cmath>

namespace psbench::results {

std::vector<double> Metric::logs_of(const Case& measured) const {
  std::vector<double> logs;
  if (measured.status != status::kOk || !measured.verified) return logs;
  for (const Repetition& repetition : measured.repetitions) {
    if (const double value = of(repetition); value > 1e-30 && value < 1e30)
      logs.push_back(std::log(value));
  }
  return logs;
}

const std::vector<Metric>& metrics() {
  static const std::vector<Metric> all{
      {"rate", "MB/s", true, [](const Repetition& r) { return r.mb_per_s; }},
      {"p99", "us", false,
       [](const Repetition& r) { return r.latency_us.value_or(Latency{}).p99; }},
      {"cpu", "CPU s/GB", false, [](const Repetition& r) { return cpu_seconds_per_gb(r.roles); }}};
  return all;
}

bool Criteria::matters(double log_ratio) const {
  return std::abs(std::expm1(log_ratio)) > threshold;
}

}  // namespace psbench::results
