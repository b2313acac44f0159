// Notices when this process did not run, as after Ctrl-Z or in a frozen container.
#pragma once

#include <atomic>
#include <cstdint>

#include "psbench/bench/system/time.h"

namespace psbench::bench {

/// Keeps SIGCONT pending, as proof of a stop. Call it before any thread starts.
void watch_for_stops();

/// It rises with each stop, and with each pause that a PauseDetector finds.
std::uint64_t pauses_so_far();

/// For a thread that wakes several times a second. It finds pauses that send no signal too.
class PauseDetector {
 public:
  /// The thread that looks must be the calling one, or a new one.
  explicit PauseDetector(bool on_new_thread = false);

  /// Whether there was a pause since that thread's last call.
  bool look();

  /// For other threads: returns once a pause that has just ended is counted.
  void await_look() const;

 private:
  std::atomic<Clock::time_point> last_look_ = Clock::now();
  Clock::duration awake_at_last_look_;
  std::uint64_t pauses_ = pauses_so_far();
};

}  // namespace psbench::bench
