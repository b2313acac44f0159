#pragma once

#include <vector>

#include "psbench/results/report/report.h"

namespace psbench::results {

/// Draws each soak over time, and the rate, latency and message rate against whatever varies.
std::vector<Section> chart_sections(const Report& report);

/// Makes a soak's chart, and a table of its outages if it had any.
Parts soak_parts(const Entry& entry, const Soak& soak);

}  // namespace psbench::results
