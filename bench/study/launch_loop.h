#pragma once

#include <functional>

#include "psbench/bench/control/supervisor.h"
#include "psbench/bench/system/pauses.h"

namespace psbench::bench {

/// Repeats a launch that a pause has spoiled, as after Ctrl-Z or in a frozen container.
class LaunchLoop {
 public:
  static constexpr int kMostTries = 5;

  /// Calls `launch` until it returns true, which says that no pause touched its figures. Returns
  /// false if every try was paused. Any RunFailure is passed to `clean_up`, and is then rethrown
  /// unless a pause explains it.
  bool run(const std::function<bool()>& launch,
           const std::function<void(const RunFailure&)>& clean_up) {
    for (int tries = 0; tries < kMostTries; ++tries) {
      try {
        const bool kept = launch();
        pauses_.was_paused();  // A pause during this launch excuses no later failure.
        if (kept) return true;
      } catch (const RunFailure& failure) {
        clean_up(failure);
        // A pause can cause timeouts, but it neither corrupts data nor kills a task.
        if (!pauses_.was_paused() || failure.corrupt || failure.crashed) throw;
      }
    }
    return false;
  }

 private:
  PauseWatch pauses_;
};

}  // namespace psbench::bench
