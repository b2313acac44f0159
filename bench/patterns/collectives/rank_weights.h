#pragma once

#include <cstdint>
#include <vector>

#include "psbench/bench/patterns/plan.h"

namespace psbench::bench {

/// What a collective's tensors hold. Each rank's input is the test values times a weight of its
/// own, so that no rank's data, and no partial sum, passes for another's.
class RankWeights {
 public:
  /// `dtype` is the type in which the inputs are added up.
  RankWeights(std::uint32_t ranks, kernels::DType dtype);

  /// Some of the ranks' inputs, added up.
  struct Sum {
    std::int32_t weight = 0;
    std::int32_t stamp_weight = 0;

    Sum operator+(Sum other) const {
      return {weight + other.weight, stamp_weight + other.stamp_weight};
    }
  };

  /// For `count` ranks from `first` on, around the ring.
  [[nodiscard]] Sum of(std::uint32_t first, std::uint32_t count = 1) const;
  [[nodiscard]] ContentsByRound contents(Sum sum) const;

  /// No sum that an algorithm forms is larger, unless it is even and at most twice as large.
  [[nodiscard]] std::uint64_t heaviest() const;

 private:
  kernels::DType dtype_;
  bool signed_;
  std::vector<std::int32_t> sums_before_;  // For each rank, and then the total.
};

}  // namespace psbench::bench
