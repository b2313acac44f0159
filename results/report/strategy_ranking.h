// Which is faster for a model's step: servers, all-reduce, or each for its own tensors.
#pragma once

#include "psbench/results/report/report.h"

namespace psbench::results {

/// Makes a table for each synchronous workload that was run in several of those ways.
Parts strategy_rankings(const Report& report);

}  // namespace psbench::results
