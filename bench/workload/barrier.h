#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Unlike std::barrier, it waits through a Waiter, and so is timed and can be cancelled.
class Barrier {
 public:
  explicit Barrier(std::size_t threads) : threads_(threads) {}

  void arrive_and_wait(transport::Waiter& waiter) {
    const std::uint64_t arrival = arrivals_++;
    const std::uint64_t all_in = (arrival / threads_ + 1) * threads_;
    if (arrival + 1 == all_in) {
      const std::lock_guard lock(mutex_);
      opened_.notify_all();
      return;
    }
    const auto open = [&] { return arrivals_ >= all_in; };
    waiter.until(open, [&] {
      std::unique_lock lock(mutex_);
      opened_.wait_for(lock, transport::Waiter::kNap, open);
    });
  }

 private:
  std::size_t threads_;
  std::atomic<std::uint64_t> arrivals_ = 0;
  std::mutex mutex_;
  std::condition_variable opened_;
};

}  // namespace psbench::bench
