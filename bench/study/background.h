#pragma once

#include <functional>

#include "psbench/bench/control/coordinator.h"

namespace psbench::bench {

/// What the background did while the foreground was timed, and what the foreground does without it.
struct BackgroundRun {
  Timing alone;
  std::vector<protocol::Report> reports;
  double end_seconds = 0;  ///< When the foreground ended, counted from the background's start.
};

/// Runs the foreground alone, and then calls `run_loaded` while the background runs. Both launches
/// have the same CPUs, so that only the traffic differs. Throws as the Coordinator does.
BackgroundRun run_with_background(Coordinator& coordinator, Deployment foreground,
                                  Deployment background,
                                  const std::function<Timing(const Deployment&)>& run_loaded);

/// `loaded_seconds` is the length of the foreground's timed part under load.
results::Background background_figures(const BackgroundRun& run, const Workload& foreground,
                                       const Workload& background, double loaded_seconds);

/// Skips or fails a case as its background was skipped or has failed.
void adopt_background_status(const results::Case& background, results::Case& measured);

}  // namespace psbench::bench
