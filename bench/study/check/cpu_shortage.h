// Hosts that share CPUs can starve each other in a round. The median is then too low, and a slow
// link passes for a usual one.
#pragma once

#include "psbench/bench/study/check/ledger.h"
#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {

/// Whether the median rate could be clearly higher, had no pair been short of CPU time.
bool cpu_may_set_the_median(const Ledger& ledger, const CheckLimits& limits);

/// Measures such pairs again, alone, until it could not. Gives up if that would take too many.
void retest_pairs_short_of_cpu(Ledger& ledger, const CheckLimits& limits);

}  // namespace psbench::bench
