#pragma once

#include <string>

#include "psbench/bench/affinity/topology.h"
#include "psbench/results/model.h"

namespace psbench::bench {

/// This machine, as this process is allowed to use it.
results::Host describe_host(const Topology& topology);

std::string psbench_version();

}  // namespace psbench::bench
