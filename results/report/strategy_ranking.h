// Which is faster for a model's step: servers, all-reduce, or each for its own tensors.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "psbench/results/report/report.h"
#include "psbench/results/report/table.h"

namespace psbench::results {

/// A titled table for each synchronous workload that was run in several of those ways.
std::vector<std::pair<std::string, Table>> strategy_rankings(const Report& report);

}  // namespace psbench::results
