#include "psbench/transport/cycle_clock.h"

#include <cmath>
#include <fstream>
#include <string>
#include <thread>

namespace psbench::transport {

#ifdef __x86_64__

namespace {

struct ClockReading {
  std::uint64_t cycles = 0;
  Clock::time_point time;
};

// An interrupt may come between the readings, so this keeps the closest of several.
ClockReading read_both_clocks() {
  constexpr int kTries = 8;
  ClockReading best;
  std::uint64_t least_gap = UINT64_MAX;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const std::uint64_t before = __builtin_ia32_rdtsc();
    const Clock::time_point time = Clock::now();
    const std::uint64_t gap = __builtin_ia32_rdtsc() - before;
    if (gap >= least_gap) continue;
    least_gap = gap;
    best = {before + gap / 2, time};
  }
  return best;
}

}  // namespace

// Each reading is good to some tens of nanoseconds, so the rate is good to 0.01%.
std::uint64_t CycleClock::measure_scale() {
  std::string source;
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
  if (source != "tsc") return 0;
  const ClockReading first = read_both_clocks();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  const ClockReading last = read_both_clocks();
  const std::chrono::duration<double, std::nano> passed = last.time - first.time;
  return std::llround(
      std::ldexp(passed.count() / static_cast<double>(last.cycles - first.cycles), kFractionBits));
}

#else

std::uint64_t CycleClock::measure_scale() { return 0; }

#endif

CycleClock::CycleClock() {
  static const std::uint64_t scale = measure_scale();
  scale_ = scale;
}

}  // namespace psbench::transport
