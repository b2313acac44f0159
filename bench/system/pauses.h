// Notices when this process did not run, as after Ctrl-Z or in a frozen container.
#pragma once

#include <atomic>
#include <cstdint>

#include "psbench/bench/system/time.h"

namespace psbench::bench {

/// Keeps SIGCONT pending, as proof of a stop. Call it before any thread starts.
void watch_for_stops();

/// The number of SIGCONTs seen, plus the pauses that PauseDetectors have found.
std::uint64_t pauses_so_far();

/// Detects pauses, even those without a signal, on a thread that wakes several times a second.
class PauseDetector {
 public:
  /// look() must be called by the constructing thread or, with `on_new_thread`, by a new one.
  explicit PauseDetector(bool on_new_thread = false);

  /// Whether there was a pause since that thread's last call.
  bool look();

  /// Lets another thread wait until look() has counted a pause that has just ended.
  void await_look() const;

 private:
  std::atomic<Clock::time_point> last_look_ = Clock::now();
  Clock::duration awake_at_last_look_;
  std::uint64_t pauses_ = pauses_so_far();
};

}  // namespace psbench::bench
