// Notices when this process did not run, as after Ctrl-Z or in a frozen container.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "psbench/bench/system/time.h"

namespace psbench::bench {

/// Keeps SIGCONT pending, as proof of a stop. Call it before any thread starts.
void watch_for_stops();

/// The number of SIGCONTs seen, plus the pauses that PauseDetectors have found.
std::uint64_t pauses_so_far();

/// Tells its owner of each pause once.
class PauseWatch {
 public:
  /// Whether this process has been paused since the last call, or since construction.
  bool was_paused() {
    const std::uint64_t pauses = pauses_so_far();
    return std::exchange(pauses_, pauses) != pauses;
  }

 private:
  std::uint64_t pauses_ = pauses_so_far();
};

/// Measures time, and leaves out the time between two readings if it holds a pause.
class Stopwatch {
 public:
  double seconds();

 private:
  PauseWatch pauses_;
  Clock::time_point last_reading_ = Clock::now();
  Clock::duration counted_{};
};

/// Detects pauses, even those without a signal, on a thread that wakes several times a second.
class PauseDetector {
 public:
  /// look() must be called by the constructing thread or, with `on_new_thread`, by a new one.
  explicit PauseDetector(bool on_new_thread = false);

  /// Whether there was a pause since that thread's last call.
  bool look();

  /// The seconds from `start` to the last look. Timeouts are judged by this, since the present time
  /// may include a pause that began after that look.
  [[nodiscard]] double seconds_since(Clock::time_point start) const {
    return in_seconds(last_look_.load() - start);
  }

  /// Lets another thread wait until look() has counted a pause that has just ended.
  void await_look() const;

 private:
  PauseWatch pauses_;
  std::atomic<Clock::time_point> last_look_ = Clock::now();
  Clock::duration awake_at_last_look_;
};

}  // namespace psbench::bench
