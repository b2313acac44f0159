#include "psbench/transport/cycle_clock.h"

#include <gtest/gtest.h>

#include <thread>

namespace psbench::transport {
namespace {

// The system clock is read on both sides of each reading, so no delay can fail the test.
TEST(CycleClock, KeepsTheSystemClocksPace) {
  const CycleClock clock;
  const Clock::time_point before_start = Clock::now();
  const CycleClock::Time start = clock.now();
  const Clock::time_point after_start = Clock::now();
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  const Clock::time_point before_end = Clock::now();
  const Clock::duration measured = clock.now() - start;
  const Clock::time_point after_end = Clock::now();
  constexpr double kTolerance = 0.004;  // Latencies are promised to within this.
  EXPECT_GE(measured, (before_end - after_start) * (1 - kTolerance));
  EXPECT_LE(measured, (after_end - before_start) * (1 + kTolerance));
}

}  // namespace
}  // namespace psbench::transport
