#include "psbench/bench/system/pauses.h"

#include <csignal>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>

namespace psbench::bench {
namespace {

// This is several times the longest sleep of a thread that calls look().
constexpr std::chrono::milliseconds kShortestSilentPause{700};

std::atomic<std::uint64_t> silent_pauses = 0;

sigset_t only_continue() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCONT);
  return signals;
}

// The time that the calling thread has run or waited for a CPU. Contention for CPUs is no pause.
Clock::duration time_awake() {
  std::int64_t running = 0;
  std::int64_t queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> queued;
  return std::chrono::nanoseconds(running + queued);
}

}  // namespace

void watch_for_stops() {
  const sigset_t signals = only_continue();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

std::uint64_t pauses_so_far() {
  static std::mutex mutex;
  static std::uint64_t stops = 0;
  const std::scoped_lock lock(mutex);
  const sigset_t signals = only_continue();
  if (const timespec at_once{}; ::sigtimedwait(&signals, nullptr, &at_once) == SIGCONT) ++stops;
  return stops + silent_pauses;
}

double Stopwatch::seconds() {
  // The clock is read first, so that a pause which the reading includes has been seen.
  const Clock::time_point now = Clock::now();
  if (pauses_.was_paused()) {
    last_reading_ = Clock::now();
  } else {
    counted_ += now - std::exchange(last_reading_, now);
  }
  return in_seconds(counted_);
}

PauseDetector::PauseDetector(bool on_new_thread)
    : awake_at_last_look_(on_new_thread ? Clock::duration{} : time_awake()) {}

bool PauseDetector::look() {
  // Reading the thread's times is too slow for every turn of a busy loop.
  constexpr std::chrono::milliseconds kLeastInterval{20};
  const Clock::time_point now = Clock::now();
  const Clock::time_point last = last_look_;
  if (now - last < kLeastInterval) return false;
  const Clock::duration awake = time_awake();
  const Clock::duration asleep = now - last - (awake - std::exchange(awake_at_last_look_, awake));
  if (asleep > kShortestSilentPause) ++silent_pauses;
  last_look_ = now;
  return pauses_.was_paused();
}

void PauseDetector::await_look() const {
  const Clock::time_point last = last_look_;
  if (Clock::now() - last <= kShortestSilentPause) return;
  while (last_look_.load() == last) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace psbench::bench
