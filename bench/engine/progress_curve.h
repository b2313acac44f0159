#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::bench {

/// When a link finished its rounds, in constant space however long the run.
struct ProgressCurve {
  std::uint64_t stride = 1;
  /// Entry i is the time from the start until (i + 1) × stride rounds had ended.
  std::vector<double> seconds;
  PSBENCH_FIELDS(stride, seconds)

  /// The number of rounds after which add() is due.
  [[nodiscard]] std::uint64_t next_due() const { return (seconds.size() + 1) * stride; }

  /// On reaching `most_points`, which must be even, the curve drops every second point.
  void add(double time, std::size_t most_points) {
    seconds.push_back(time);
    if (seconds.size() < most_points) return;
    for (std::size_t i = 0; i < most_points / 2; ++i) seconds[i] = seconds[2 * i + 1];
    seconds.resize(most_points / 2);
    stride *= 2;
  }

  /// Interpolates the rounds that had ended at a time, given that `rounds` had ended at `end`.
  [[nodiscard]] double rounds_at(double time, std::uint64_t rounds, double end) const {
    if (time <= 0 || time >= end) return time <= 0 ? 0 : static_cast<double>(rounds);
    const std::size_t passed = std::ranges::upper_bound(seconds, time) - seconds.begin();
    const double from = passed > 0 ? seconds[passed - 1] : 0;
    const double to = passed < seconds.size() ? seconds[passed] : end;
    return std::lerp(static_cast<double>(passed * stride),
                     static_cast<double>(std::min((passed + 1) * stride, rounds)),
                     (time - from) / (to - from));
  }
};

}  // namespace psbench::bench
