#include "psbench/results/analysis/joint_rate.h"

#include <utility>

#include "psbench/results/analysis/statistics.h"

namespace psbench::results {
namespace {

// The case's links are those of the last lap, so this leaves out the time before a worker joined.
double steps_per_s_in(const Case& measured, const Soak& soak) {
  const auto workers = std::ranges::count(measured.tasks, "worker", &TaskRecord::role);
  double megabytes = 0;
  double seconds = 0;
  for (const SoakInterval& each : soak.intervals) {
    if (std::cmp_not_equal(each.workers, workers)) continue;
    megabytes += static_cast<double>(each.payload_bytes) / kBytesPerMb;
    seconds += each.timed_seconds;
  }
  const double step_mb = operation_mb(measured) * static_cast<double>(workers);
  return seconds > 0 ? megabytes / step_mb / seconds : 0;
}

}  // namespace

double rate_together(const Case& measured, const std::vector<const Link*>& links) {
  // A soak keeps only each link's mean rate, which does not tell when the last of them finished.
  if (measured.soak) {
    double bytes = 0;
    for (const Link* link : links) bytes += static_cast<double>(link->bytes);
    return bytes / kBytesPerMb * steps_per_s_in(measured, *measured.soak);
  }
  std::vector<double> rates;
  for (const Repetition& each : measured.repetitions) {
    if (!each.describes(measured.links)) continue;
    JointRate joint;
    for (const Link* link : links)
      joint.add(static_cast<double>(link->bytes), each.link_rates[link - measured.links.data()]);
    rates.push_back(joint.mb_per_s());
  }
  return rates.empty() ? 0 : median(rates);
}

}  // namespace psbench::results
