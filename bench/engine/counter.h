#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

#include "psbench/bench/engine/fibre_scheduler.h"

namespace psbench::bench {

/// A counter through which a task's links wait for each other, on one thread or several.
class alignas(64) Counter {
  using Wakers = std::multimap<std::uint64_t, const FibreScheduler::Waker*>;

 public:
  /// While a Watch exists, the fibre that created it is woken when the counter reaches the target.
  class Watch {
   public:
    Watch(Counter& counter, std::uint64_t target, FibreScheduler& scheduler)
        : counter_(counter), waker_(scheduler) {
      const std::scoped_lock lock(counter_.mutex_);
      entry_ = counter_.wakers_.emplace(target, &waker_);
      counter_.note_lowest_target();
    }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    ~Watch() {
      const std::scoped_lock lock(counter_.mutex_);
      counter_.wakers_.erase(entry_);
      counter_.note_lowest_target();
    }

   private:
    Counter& counter_;
    FibreScheduler::Waker waker_;
    Wakers::iterator entry_;
  };

  [[nodiscard]] bool reached(std::uint64_t target) const { return value_ >= target; }

  void post() { wake_up_to(++value_); }
  /// The value must not be lower than the counter's.
  void raise_to(std::uint64_t value) { wake_up_to(value_ = value); }

  /// No link may be running during this call.
  void reset() { value_ = 0; }

 private:
  void wake_up_to(std::uint64_t value) {
    if (value < lowest_target_) return;
    const std::scoped_lock lock(mutex_);
    for (auto next = wakers_.begin(); next != wakers_.end() && next->first <= value; ++next)
      next->second->wake();
  }

  void note_lowest_target() {
    lowest_target_ = wakers_.empty() ? UINT64_MAX : wakers_.begin()->first;
  }

  std::atomic<std::uint64_t> value_ = 0;
  std::atomic<std::uint64_t> lowest_target_ = UINT64_MAX;
  std::mutex mutex_;
  Wakers wakers_;
};

}  // namespace psbench::bench
