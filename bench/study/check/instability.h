// Failures that went away again.
#pragma once

#include <vector>

#include "psbench/bench/study/check/blame.h"

namespace psbench::bench {

/// What could be neither passed nor failed.
struct Doubt {
  std::set<std::uint32_t> hosts;
  std::string sentence;
};

struct Instability {
  std::vector<Fault> faults;
  std::vector<Doubt> doubts;
};

/// Finds the hosts and pairs behind the crashes, link failures and stalls that no fault explains.
Instability find_instability(Ledger& ledger, const Blame& blame);

}  // namespace psbench::bench
