// The start order reaches each agent with a different delay. So tasks under several agents first
// pass a barrier over their data links, which keeps the control network out of the timing.
#pragma once

#include <cstdint>

#include "psbench/bench/control/layout.h"

namespace psbench::bench {

bool needs_start_barrier(const Layout& layout);

/// Returns an upper bound on the diameter, in links, of the graph of tasks.
std::uint32_t start_barrier_rounds(const Workload& workload);

}  // namespace psbench::bench
