#pragma once

#include <string>

#include "psbench/bench/machine/topology.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// This machine, as this process is allowed to use it.
results::Host describe_host(const Topology& topology);
/// Describes only what the topology holds, so it also works for another machine's topology.
results::Host describe_cpus(const Topology& topology);

std::string psbench_version();

}  // namespace psbench::bench
