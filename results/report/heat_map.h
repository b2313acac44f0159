#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/check.h"

namespace psbench::results {

/// Draws an <svg> element with a row for each sender and a column for each receiver, coloured by
/// the pair's share of the median. It needs chart_style().
std::string heat_map(const Rail& rail, const std::vector<std::string>& hosts,
                     const std::vector<FleetFinding>& findings);

}  // namespace psbench::results
