#include "psbench/bench/study/single_launch.h"

#include <algorithm>

#include "psbench/bench/study/background.h"
#include "psbench/bench/study/repetition.h"
#include "psbench/bench/system/pauses.h"

namespace psbench::bench {
namespace {

void seed_arrivals(Deployment& deployment, std::uint64_t seed) {
  if (auto& pacing = deployment.job.workload.pacing) pacing->seed = seed;
}

bool any_paused(const std::vector<protocol::Report>& reports) {
  return std::ranges::any_of(reports, &protocol::Report::paused);
}

}  // namespace

bool launch_once(Coordinator& coordinator, const CaseSpec& spec, Deployment deployment,
                 std::optional<Deployment> background, const IntervalReports& reports,
                 results::Case& measured) {
  const Workload& workload = deployment.job.workload;
  std::vector<results::Interval> intervals;
  Timing timing;
  const auto run = [&](Deployment timed) {
    if (spec.is_timed()) timed.job.interval_seconds = reports.seconds;
    IntervalRates rates(timed.job, reports.on_interval);
    timing = coordinator.run(timed, [&](const auto& sample) { rates.add(sample); });
    intervals = rates.intervals();
    return timing;
  };
  PauseWatch own_pauses;
  BackgroundRun beside;
  seed_arrivals(deployment, measured.repetitions.size());
  if (background) {
    // The background's arrivals must not repeat the foreground's.
    seed_arrivals(*background, UINT32_MAX - measured.repetitions.size());
    beside = run_with_background(coordinator, deployment, *background, run);
  } else {
    run(deployment);
  }
  if (any_paused(timing.reports) || any_paused(beside.alone.reports) ||
      any_paused(beside.reports)) {
    // Where the clock runs on, the stall of one task is what the figures are there to show.
    if (own_pauses.was_paused() || !(spec.is_timed() || spec.rate)) return false;
    add_note(measured, "a task was paused, which the figures include");
  }
  measured.warmup_iters = workload.warmup();
  results::Repetition figures = record_timing(workload, timing, measured);
  if (!intervals.empty()) figures.intervals = std::move(intervals);
  if (background) {
    figures.background
        .emplace(background_figures(beside, workload, background->job.workload, figures.seconds))
        .name = spec.background_name;
  }
  add_repetition(workload, std::move(figures), measured);
  return true;
}

}  // namespace psbench::bench
