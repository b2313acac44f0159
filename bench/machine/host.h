#pragma once

#include <string>

#include "psbench/bench/machine/topology.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// This machine, as this process is allowed to use it.
results::Host describe_host(const Topology& topology);
/// Only what the topology itself tells, so that it may be another machine's.
results::Host describe_cpus(const Topology& topology);

std::string psbench_version();

}  // namespace psbench::bench
