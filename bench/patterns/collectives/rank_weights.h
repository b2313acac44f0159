#pragma once

#include <cstdint>
#include <vector>

#include "psbench/bench/patterns/plan.h"

namespace psbench::bench {

/// Each rank's input to a collective is the test values times that rank's own weight, so that no
/// rank's data or partial sum can be mistaken for another's.
class RankWeights {
 public:
  /// `dtype` is the type in which the inputs are added up.
  RankWeights(std::uint32_t ranks, kernels::DType dtype);

  /// The sum of some ranks' inputs.
  struct Sum {
    std::int32_t weight = 0;
    std::int32_t stamp_weight = 0;

    Sum operator+(Sum other) const {
      return {weight + other.weight, stamp_weight + other.stamp_weight};
    }
  };

  /// Returns the sum of `count` ranks from `first` on, wrapping around the ring.
  [[nodiscard]] Sum of(std::uint32_t first, std::uint32_t count = 1) const;
  [[nodiscard]] ContentsByRound contents(Sum sum) const;

  /// Bounds the weight of any sum that an algorithm forms. Only an even weight may exceed it, and
  /// then by a factor of two at most.
  [[nodiscard]] std::uint64_t heaviest() const;

 private:
  kernels::DType dtype_;
  bool signed_;
  std::vector<std::int32_t> sums_before_;  // The prefix sums of the weights. The last is the total.
};

}  // namespace psbench::bench
