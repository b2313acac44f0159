#pragma once

#include "psbench/results/model.h"

namespace psbench::bench {

/// The MB/s at which this process adds tensors of the case's size, with no transport, on the
/// CPUs where the case's adds ran.
double measure_add_ceiling(const results::Case& measured);

}  // namespace psbench::bench
