#pragma once

#include <functional>
#include <vector>

#include "psbench/bench/control/coordinator.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

struct TaskEvent {
  TaskId task;
  double at_seconds = 0;
};

struct SoakSettings {
  double duration_seconds = 0;
  double interval_seconds = 0;
  std::vector<TaskEvent> kills;  ///< Kills and joins are both sorted by time.
  std::vector<TaskEvent> joins;  ///< Only the last workers join, in the order of their numbers.
  /// Called when the case has gained an interval.
  std::function<void(const results::Soak&)> recorded;
};

/// Keeps the same processes at work in laps. Each lap is timed and then verified, as a repetition
/// is. If a task dies, its lap is dropped, it is started again, and the others reconnect.
/// The case holds what has been verified so far, even when RunFailure or Interrupted is thrown.
void run_soak(const SoakSettings& settings, Coordinator& coordinator, Deployment deployment,
              results::Case& measured);

}  // namespace psbench::bench
