#pragma once

#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

/// The rate at which this process adds, in MB/s.
double run_add_trial(const protocol::AddTrial& trial, kernels::DType dtype,
                     const Topology& topology);

}  // namespace psbench::bench
