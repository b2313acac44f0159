#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "psbench/bench/study/check/blame.h"

namespace psbench::bench {

constexpr std::uint32_t kLoadPairings = 4;

/// Pairs that are fast alone and slow together.
struct Congestion {
  std::vector<std::uint32_t> hosts;
  /// Traffic is slow between these, and fast within each. Empty if no such groups show.
  std::vector<std::vector<std::uint32_t>> groups;
  PairVerdict::Evidence evidence;
};

struct LoadOutcome {
  std::optional<Congestion> congestion;
  /// The hosts of pairs that were slow for what may have been a lack of CPU time, or had no rate.
  std::set<std::uint32_t> short_of_cpu;
  std::set<std::uint32_t> unmeasured;
};

/// Has all hosts that are not to blame send and receive at once. A pair that is slow then is
/// retested alone, which may add to the blame. Calls `stepped` after each of the first
/// kLoadPairings.
LoadOutcome load_fabric(Ledger& ledger, Blame& blame, double healthy_mb_per_s,
                        const CheckLimits& limits, const std::function<void()>& stepped);

}  // namespace psbench::bench
