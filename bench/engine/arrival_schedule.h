#pragma once

#include <cmath>
#include <cstdint>
#include <random>

#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

/// The times at which the operations of an open loop are due, in seconds from its start.
class ArrivalSchedule {
 public:
  ArrivalSchedule(const Pacing& pacing, std::uint64_t operations, std::uint32_t schedule)
      : pacing_(pacing),
        operations_(static_cast<double>(operations)),
        random_(pacing.seed << 32 | schedule) {}

  /// A Poisson process with a known number of arrivals has them at sorted uniform times. Drawing
  /// those makes the offered rate exact, however short the run.
  double next() {
    const double earlier = count_++;
    if (const std::vector<double>& times = pacing_.times; !times.empty()) {
      const std::size_t index = static_cast<std::size_t>(earlier) % times.size();
      return (earlier - static_cast<double>(index)) / pacing_.operations_per_s + times[index];
    }
    if (pacing_.arrivals == Arrivals::Even) return earlier / pacing_.operations_per_s;
    const double remaining = operations_ / pacing_.operations_per_s - time_;
    return time_ -= remaining * std::expm1(-exponential_(random_) / (operations_ - earlier));
  }

 private:
  Pacing pacing_;
  double operations_;
  std::mt19937_64 random_;
  std::exponential_distribution<double> exponential_;
  double count_ = 0;
  double time_ = 0;
};

}  // namespace psbench::bench
