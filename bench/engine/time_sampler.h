#pragma once

#include <algorithm>
#include <cstdint>

#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Adds up the time of many calls. Reading the clock costs as much as a small call, so after the
/// first few small calls it times only a sample of them.
class TimeSampler {
  using Clock = transport::Clock;

 public:
  /// Times work(), which processes `bytes` and returns any time that should be excluded.
  template <class Work>
  void time(std::uint64_t bytes, Work work) {
    // The first calls are slow, since the caches are cold, so they must not be extrapolated.
    const bool sampled = bytes < kSmallCall && ++small_calls_ > kCallsInASample;
    const bool timed = !sampled || small_calls_ % kCallsInASample == 0;
    const auto before = timed ? clock_.now() : transport::CycleClock::Time{};
    const auto start = timed && sampled ? clock_.now() : before;
    const Clock::duration excluded = work() + (start - before);
    if (!timed) return;
    total_ += std::max(clock_.now() - start - excluded, Clock::duration{}) *
              (sampled ? kCallsInASample : 1);
  }

  [[nodiscard]] Clock::duration total() const { return total_; }

 private:
  static constexpr std::uint64_t kSmallCall = 16 << 10;
  static constexpr int kCallsInASample = 17;

  transport::CycleClock clock_;
  std::uint64_t small_calls_ = 0;
  Clock::duration total_{};
};

}  // namespace psbench::bench
