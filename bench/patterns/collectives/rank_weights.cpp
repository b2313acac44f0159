#include "psbench/bench/patterns/collectives/rank_weights.h"

#include <algorithm>
#include <utility>

namespace psbench::bench {
namespace {

// In bfloat16, only a power of two stays exact when summed over many ranks. The sign alternates so
// that a stale stamp is never lost in rounding.
std::uint32_t summed_stamp_in(kernels::DType dtype, std::uint64_t round) {
  const auto phase = static_cast<std::uint32_t>(round % kStampCycle);
  if (dtype != kernels::DType::BFloat16) return 1 + phase;
  return round % 2 == 0 ? 1U << phase : 0 - (1U << phase);
}

}  // namespace

// The weights are 1, 2, 3 and so on. Where their sum would outgrow bfloat16, they are 1, -2, 3, -4
// and so on, so that neighbours nearly cancel. The last one then brings the total back to 1 or 2.
RankWeights::RankWeights(std::uint32_t ranks, kernels::DType dtype)
    : dtype_(dtype),
      signed_(dtype == kernels::DType::BFloat16 && ranks * (ranks + 1) / 2 > kLargestInBFloat16),
      sums_before_{0} {
  for (std::int32_t weight = 1; std::cmp_less_equal(weight, ranks); ++weight)
    sums_before_.push_back(sums_before_.back() + (signed_ && weight % 2 == 0 ? -weight : weight));
  // With this total, the last weight's sign differs from that of the other weight of its size.
  if (signed_) sums_before_.back() = sums_before_[ranks - 1] % 2 == 0 ? 1 : 2;
  if (signed_ && ranks % 2 == 1) sums_before_.back() = 3 - sums_before_.back();
}

RankWeights::Sum RankWeights::of(std::uint32_t first, std::uint32_t count) const {
  const std::size_t ranks = sums_before_.size() - 1;
  first %= ranks;
  const std::size_t end = first + count;
  const std::int32_t weight =
      (end <= ranks ? sums_before_[end] : sums_before_[ranks] + sums_before_[end - ranks]) -
      sums_before_[first];
  // Signed weights may cancel, and a stamp of zero would not change from round to round.
  return {weight, signed_ ? static_cast<std::int32_t>(count) : weight};
}

ContentsByRound RankWeights::contents(Sum sum) const {
  return [sum, dtype = dtype_](std::uint64_t round) {
    return Contents{static_cast<std::uint32_t>(sum.weight),
                    static_cast<std::uint32_t>(sum.stamp_weight) * summed_stamp_in(dtype, round)};
  };
}

std::uint64_t RankWeights::heaviest() const {
  return signed_ ? std::min<std::uint64_t>(2 * sums_before_.size(), kLargestInBFloat16)
                 : sums_before_.back();
}

}  // namespace psbench::bench
