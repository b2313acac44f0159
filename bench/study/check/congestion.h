#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "psbench/bench/study/check/blame.h"

namespace psbench::bench {

constexpr std::uint32_t kLoadPairings = 4;

/// Pairs that are fast alone and slow together.
struct Congestion {
  std::vector<std::uint32_t> hosts;
  /// Traffic is slow between these, and fast within each. Empty if no such groups show.
  std::vector<std::vector<std::uint32_t>> groups;
  Symptom::Evidence evidence;
};

struct LoadOutcome {
  std::optional<Congestion> congestion;
  bool short_of_cpu = false;  ///< Pairs were slow, but their hosts' CPUs may have been the reason.
};

/// Has all hosts that are not to blame send and receive at once. Calls `stepped` after each of the
/// first kLoadPairings.
LoadOutcome load_fabric(Ledger& ledger, const Blame& blame, const CheckLimits& limits,
                        const std::function<void()>& stepped);

}  // namespace psbench::bench
