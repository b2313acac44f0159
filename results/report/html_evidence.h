#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/report.h"

namespace psbench::results {

/// HTML for each workload that has counters, with a column for each of its cases and their hosts.
std::vector<std::string> evidence_tables(const Report& report);

}  // namespace psbench::results
