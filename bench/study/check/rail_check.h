#pragma once

#include <functional>
#include <string>
#include <vector>

#include "psbench/bench/study/check/congestion.h"
#include "psbench/bench/study/check/instability.h"

namespace psbench::bench {

struct RailOutcome {
  std::vector<Fault> faults;
  std::optional<Congestion> congestion;
  std::vector<Doubt> doubts;
};

/// Measures the rounds, investigates the suspects, and loads the fabric. Calls stepped(activity)
/// after each round and each of kLoadPairings.
RailOutcome check_rail(Ledger& ledger, const std::vector<Pairing>& rounds,
                       const CheckLimits& limits, const std::function<void(const char*)>& stepped);

}  // namespace psbench::bench
