// The algorithms of the collectives that work on one vector.
#pragma once

#include <span>
#include <vector>

#include "psbench/bench/patterns/collectives/operation.h"
#include "psbench/bench/patterns/collectives/rank_weights.h"
#include "psbench/bench/patterns/group.h"
#include "psbench/results/format/pattern_traits.h"

namespace psbench::bench {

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

/// A value of --algorithm. Its functions are null for the collectives that it cannot do.
struct Algorithm {
  using Function = void (*)(Operation& operation, const Group& ranks, const Operands& data);

  const char* name = "";
  Function all_reduce = nullptr;
  Function reduce_scatter = nullptr;
  Function all_gather = nullptr;
  Function broadcast = nullptr;
  bool scatters = false;     ///< Whether each rank owns a segment of each slice.
  std::uint32_t copies = 1;  ///< Successive rounds alternate among this many copies of each tensor.
  /// How many vectors the ranks add in all, if that is more than one for each rank but the first.
  std::uint32_t (*additions)(std::uint32_t ranks) = nullptr;

  [[nodiscard]] Function function_for(const results::PatternTraits& traits) const {
    if (traits.reduces) return traits.whole_vector ? all_reduce : reduce_scatter;
    return traits.rooted ? broadcast : all_gather;
  }
};

/// Each is defined in a file of its own.
extern const Algorithm kRing, kDoubling, kDirect, kTree;

/// The first one that can do a collective is its default.
inline std::vector<const Algorithm*> algorithms() { return {&kRing, &kDoubling, &kDirect, &kTree}; }

/// Throws UsageError.
const Algorithm& find_algorithm(const std::string& name);

}  // namespace psbench::bench
