#include "psbench/bench/study/background.h"

#include <numeric>
#include <thread>

#include "psbench/bench/launch/cluster.h"
#include "psbench/bench/study/pair_traffic.h"
#include "psbench/bench/study/repetition.h"

namespace psbench::bench {

BackgroundRun run_with_background(Coordinator& coordinator, Deployment foreground,
                                  Deployment background,
                                  const std::function<Timing(const Deployment&)>& run_loaded) {
  // TCP needs this long to leave its slow start, and to use up a shaper's burst.
  constexpr std::chrono::milliseconds kTimeToFillQueues{400};
  move_ports_past(foreground.layout, background.layout);
  foreground.beside = &background;
  background.beside = &foreground;
  BackgroundRun run{coordinator.run(foreground)};
  const Clock::time_point started = coordinator.start_background(background);
  std::this_thread::sleep_for(kTimeToFillQueues);
  run.end_seconds = in_seconds(run_loaded(foreground).ended - started);
  run.reports = coordinator.stop_background();
  return run;
}

results::Background background_figures(const BackgroundRun& run, const Workload& foreground,
                                       const Workload& background, double loaded_seconds) {
  // A few of the background's operations are needed to tell its rate.
  constexpr double kShortestWindow = 0.2;
  const double begin = std::max(0.0, run.end_seconds - std::max(loaded_seconds, kShortestWindow));
  const std::vector<double> rates =
      worker_rates_between(background, run.reports, begin, run.end_seconds);
  results::Case unused;
  const results::Repetition alone = record_timing(foreground, run.alone, unused);
  // Its tasks send their reports only once they have verified their data.
  results::Background figures{.verified = true,
                              .mb_per_s = std::reduce(rates.begin(), rates.end()),
                              .alone = {alone.mb_per_s, alone.latency_us, alone.latency_histogram}};
  if (const auto ratio = make_pattern(background)->accounting().busbw_per_algbw)
    figures.busbw_mb_per_s = figures.mb_per_s / background.workers * *ratio;
  if (has_shares(background)) record_shares(rates, figures);
  return figures;
}

void adopt_background_status(const results::Case& background, results::Case& measured) {
  measured.status = background.status;
  measured.corrupt = background.corrupt;
  measured.reason = "in the background, " + background.reason.value_or("");
}

}  // namespace psbench::bench
