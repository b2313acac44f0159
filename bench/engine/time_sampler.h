#pragma once

#include <algorithm>
#include <cstdint>

#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Adds up the time of many calls. Reading the clock costs as much as a small call, so beyond the
/// first few only a sample of those is timed.
class TimeSampler {
  using Clock = transport::Clock;

 public:
  /// Calls work(), which deals with this many bytes and returns the time that is not to count.
  template <class Work>
  void time(std::uint64_t bytes, Work work) {
    // The first calls are slow, since the caches are cold, and must not stand for later ones.
    const bool sampled = bytes < kSmallCall && ++small_calls_ > kCallsInASample;
    if (sampled && small_calls_ % kCallsInASample != 0) {
      work();
      return;
    }
    const Clock::time_point before = Clock::now();
    const Clock::time_point start = sampled ? Clock::now() : before;
    const Clock::duration excluded = work() + (start - before);
    total_ += std::max(Clock::now() - start - excluded, Clock::duration{}) *
              (sampled ? kCallsInASample : 1);
  }

  [[nodiscard]] Clock::duration total() const { return total_; }

 private:
  static constexpr std::uint64_t kSmallCall = 16 << 10;
  static constexpr int kCallsInASample = 17;

  std::uint64_t small_calls_ = 0;
  Clock::duration total_{};
};

}  // namespace psbench::bench
