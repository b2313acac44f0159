#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "psbench/transport/cycle_clock.h"
#include "psbench/transport/error.h"
#include "psbench/transport/scheduler.h"

namespace psbench::transport {

/// Tells the CPU that this thread is spinning.
inline void relax_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // Arm's server cores treat `yield` as a no-op.
#endif
}

/// Every wait of a link goes through its Waiter. The Waiter chooses between spinning and sleeping,
/// times the waits so that they are reported apart from transfer time, and lets another thread
/// watch the link's progress and cancel its waits.
class alignas(64) Waiter {
 public:
  /// The longest sleep, and so the longest that a cancellation goes unnoticed.
  static constexpr std::chrono::milliseconds kNap{50};
  /// This is several times the cost of a sleep and wake-up. Longer spins only inflate CPU time.
  static constexpr std::chrono::microseconds kSpinLimit{500};

  /// A longer wait is in no hurry, and leaves more of its core to the other hardware thread.
  static constexpr std::chrono::microseconds kEagerSpin{1};

  explicit Waiter(bool may_spin) : may_spin_(may_spin) {}

  /// Returns once ready() is true. nap() sleeps until that may be so, for at most kNap.
  /// The call of ready() that succeeds counts as work, since polling may move data.
  template <class Ready, class Nap>
  void until(Ready ready, Nap nap) {
    if (ready()) return;
    const CycleClock::Time start = clock_.now();
    CycleClock::Time now = start;
    do {
      if (cancelled()) throw Cancelled();
      if (!may_spin_ || now - start > kSpinLimit) {
        nap();
      } else {
        if (now - start > kEagerSpin) relax_cpu();
        let_others_run();
      }
      now = clock_.now();
    } while (!ready());
    waited_ += now - start;
  }

  /// Returns once poll() reports one of `events`, or an error, on the descriptor.
  void until_polled(int fd, short events);

  /// Shows that data is moving. Call it at least once a second within a long transfer.
  void note_progress() {
    progress_.store(progress_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  [[nodiscard]] const CycleClock& clock() const { return clock_; }
  [[nodiscard]] bool may_spin() const { return may_spin_; }
  [[nodiscard]] Clock::duration waited() const { return waited_; }

  // The next three functions are thread-safe.
  [[nodiscard]] bool cancelled() const { return cancelled_.load(std::memory_order_relaxed); }
  void cancel() { cancelled_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t progress() const { return progress_.load(std::memory_order_relaxed); }

 private:
  CycleClock clock_;
  bool may_spin_;
  Clock::duration waited_{};
  std::atomic<bool> cancelled_{false};
  std::atomic<std::uint64_t> progress_{0};
};

/// Whether poll() reports one of `events`, or an error, within the time limit.
bool poll_one(int fd, short events, std::chrono::milliseconds limit = {});

}  // namespace psbench::transport
