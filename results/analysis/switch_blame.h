#pragma once

#include <vector>

#include "psbench/results/format/check.h"

namespace psbench::results {

/// Where all or nearly all hosts of a leaf switch, and at least two, have the same fault, one
/// finding on that switch replaces theirs.
void blame_switches(std::vector<FleetFinding>& findings, const std::vector<Rail>& rails);

}  // namespace psbench::results
