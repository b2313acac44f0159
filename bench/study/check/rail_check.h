#pragma once

#include <functional>
#include <string>
#include <vector>

#include "psbench/bench/study/check/congestion.h"

namespace psbench::bench {

struct RailOutcome {
  std::vector<Fault> faults;
  LoadOutcome load;
  std::size_t unexamined = 0;  ///< Pairs that were slow in their rounds, and not measured again.
  bool cpu_may_set_the_median = false;
};

/// Measures the rounds, looks into the suspects, and loads the fabric. Calls stepped(activity)
/// after each round and each of kLoadPairings.
RailOutcome check_rail(Ledger& ledger, const std::vector<Pairing>& rounds,
                       const CheckLimits& limits, const std::function<void(const char*)>& stepped);

/// Faults that several rails or both directions have in common become one finding.
std::vector<results::FleetFinding> findings_in(const std::vector<RailOutcome>& outcomes,
                                               const std::vector<results::Rail>& rails,
                                               const std::vector<std::string>& hosts);

}  // namespace psbench::bench
