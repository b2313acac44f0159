#pragma once

#include <chrono>
#include <cstdint>

namespace psbench::transport {

using Clock = std::chrono::steady_clock;

/// Times short intervals within a process. Where the kernel keeps its own time by the CPU's cycle
/// counter, which shows that the counter is steady and equal on all cores, this reads the counter
/// directly, at a fraction of the cost. Elsewhere it reads the system clock.
class CycleClock {
 public:
  using Time = std::chrono::time_point<CycleClock, Clock::duration>;

  /// The first one in a process takes a millisecond, to measure the counter's rate.
  CycleClock();

  [[nodiscard]] Time now() const {
#ifdef __x86_64__
    if (scale_ != 0) {
      const __uint128_t scaled = static_cast<__uint128_t>(__builtin_ia32_rdtsc()) * scale_;
      return Time(std::chrono::nanoseconds(static_cast<std::int64_t>(scaled >> kFractionBits)));
    }
#endif
    return Time(Clock::now().time_since_epoch());
  }

 private:
  static constexpr int kFractionBits = 32;

  static std::uint64_t measure_scale();

  std::uint64_t scale_;  // Nanoseconds per cycle in fixed point, or 0 for the system clock.
};

}  // namespace psbench::transport
