#pragma once

#include <chrono>

#include "psbench/transport/waiter.h"

namespace psbench::bench {

using transport::Clock;

inline double in_seconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

inline Clock::duration duration_of(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double seconds_since(Clock::time_point start) { return in_seconds(Clock::now() - start); }

}  // namespace psbench::bench
