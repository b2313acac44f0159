// The algorithms of the collectives that work on one vector.
#pragma once

#include <span>
#include <vector>

#include "psbench/bench/patterns/collectives/operation.h"
#include "psbench/bench/patterns/collectives/rank_weights.h"
#include "psbench/bench/patterns/group.h"
#include "psbench/results/format/pattern_traits.h"

namespace psbench::bench {

/// Smaller chunks travel several to a segment, which keeps the programs short.
constexpr std::uint64_t kLeastSegmentWords = (256 << 10) / kernels::kWordBytes;
/// Slices take each hop of a ring in batches, so that one is on the wire while another is added.
constexpr std::size_t kSlicesInFlight = 4;

/// One rank's tensors. The vector is cut into slices, which are small so that a sum moves on while
/// it is still in cache. Each slice has a segment for each of the first `owners` ranks.
struct Operands {
  TensorRef input;
  TensorRef result;
  std::span<const kernels::Range> slices;
  std::uint32_t owners = 1;
  const RankWeights& weights;

  /// The segment is empty for a rank that is no owner, and for the last ones if the slice is tiny.
  static kernels::Range segment_of(kernels::Range slice, std::uint32_t owners, std::uint32_t rank) {
    if (rank >= owners) return {};
    return {slice.begin + start_of_part(slice.count(), owners, rank),
            slice.begin + start_of_part(slice.count(), owners, rank + 1)};
  }
  [[nodiscard]] kernels::Range segment(kernels::Range slice, std::uint32_t rank) const {
    return segment_of(slice, owners, rank);
  }

  /// The sum of the inputs of `count` ranks from `first` on, around the ring.
  [[nodiscard]] Arrival sum_of(std::uint32_t first, std::uint32_t count = 1) const {
    return {weights.contents(weights.of(first, count))};
  }
};

/// A value of --algorithm. An all-reduce is its reduce phase and then its gather phase. By itself,
/// the first is a reduce-scatter, and the second an all-gather, or with one owner a broadcast.
struct Algorithm {
  using Phase = void (*)(Operation& operation, const Group& ranks, const Operands& data,
                         bool in_all_reduce);

  const char* name = "";
  Phase reduce = nullptr;
  Phase gather = nullptr;    ///< It is null if `reduce` leaves the sum on every rank.
  bool scatters = false;     ///< Whether each rank can own a segment of each slice.
  std::uint32_t copies = 1;  ///< Successive rounds alternate among this many copies of each tensor.
  /// How many vectors the ranks add in all, if that is more than one for each rank but the first.
  std::uint32_t (*additions)(std::uint32_t ranks) = nullptr;

  [[nodiscard]] bool can_do(const results::PatternTraits& traits) const {
    return traits.whole_vector ? traits.reduces || gather != nullptr : scatters;
  }
};

/// Each is defined in a file of its own.
extern const Algorithm kRing, kDoubling, kDirect, kTree;

/// The first one that can do a collective is its default.
inline std::vector<const Algorithm*> algorithms() { return {&kRing, &kDoubling, &kDirect, &kTree}; }

/// Throws UsageError.
const Algorithm& find_algorithm(const std::string& name);

}  // namespace psbench::bench
