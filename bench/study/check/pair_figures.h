#pragma once

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/study/check/fabric.h"

namespace psbench::bench {

/// From a timed part of the `pairs` pattern. Under load, the second half of its pairs are the pings
/// of the first.
results::PairFigures figures_of_pair(const Timing& timing, std::size_t pair, Traffic traffic);

}  // namespace psbench::bench
