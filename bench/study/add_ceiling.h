#pragma once

#include "psbench/bench/control/coordinator.h"

namespace psbench::bench {

/// The rate that a measured case would have if it only added: with no transport, on the hosts and
/// CPUs where its adds ran.
double measure_add_ceiling(Coordinator& coordinator, const Deployment& deployment,
                           const results::Case& measured);

}  // namespace psbench::bench
