// The order to start reaches each agent after that agent's own delay. So tasks under several agents
// first pass a barrier over their data links, and the control network is in no one's time.
#pragma once

#include <cstdint>

#include "psbench/bench/control/layout.h"

namespace psbench::bench {

bool needs_start_barrier(const Layout& layout);

/// At least as many as there are links on the shortest path between any two connected tasks.
std::uint32_t start_barrier_rounds(const Workload& workload);

}  // namespace psbench::bench
