#include "psbench/results/analysis/metric.h"

#include <algorithm>
#include <cmath>

#include "psbench/results/analysis/histogram.h"

namespace psbench::results {

namespace {

template <std::optional<double> Latency::* kStatistic>
double latency_of(const Repetition& repetition) {
  return (repetition.latency_us.value_or(Latency{}).*kStatistic).value_or(0);
}

const Metric& metric_named(const std::string& name) {
  return *std::ranges::find(metrics(), name, &Metric::name);
}

}  // namespace

std::vector<double> Metric::logs_of(const Case& measured) const {
  std::vector<double> logs;
  // A case that sizes its own vector chooses a smaller one on a slower path, at the same latency.
  if (!has_usable_figures(measured) || (is_latency() && measured.auto_size)) return logs;
  for (const Repetition& repetition : measured.repetitions) {
    if (const double value = of(repetition); value > 1e-30 && value < 1e30)
      logs.push_back(std::log(value));
  }
  return logs;
}

const std::vector<Metric>& metrics() {
  static const std::vector<Metric> all{
      {"rate", "MB/s", true, [](const Repetition& r) { return r.mb_per_s; }},
      {"mean", "us", false, latency_of<&Latency::mean>},
      {"p50", "us", false, latency_of<&Latency::p50>},
      {"p99", "us", false, latency_of<&Latency::p99>},
      {"p999", "us", false, latency_of<&Latency::p999>, kSamplesForP999},
      {"cpu", "CPU s/GB", false, [](const Repetition& r) { return cpu_seconds_per_gb(r.roles); }}};
  return all;
}

Criteria Criteria::suited_to(const std::vector<const Case*>& runs) const {
  Criteria suited = *this;
  if (metric.name != metrics().front().name) return suited;
  bool all_have_medians = true;
  for (const Case* run : runs) {
    if (run == nullptr || !has_usable_figures(*run)) continue;
    // An open loop's rate is the one that was offered, however slow each operation has become.
    if (!run->open_loop && !metric.logs_of(*run).empty()) return *this;
    all_have_medians = all_have_medians && !metric_named("p50").logs_of(*run).empty();
    suited.metric = metric_named(all_have_medians ? "p50" : "mean");
  }
  return suited;
}

bool Criteria::matters(double log_ratio) const {
  return std::abs(std::expm1(log_ratio)) > threshold;
}

}  // namespace psbench::results
