// The tables that show what a report's figures rest on.
#pragma once

#include "psbench/results/report/report.h"

namespace psbench::results {

/// Makes a table for each workload that has counters, with a column for each case and host.
Parts evidence_tables(const Report& report);

/// Makes a table for each file, with its command and its hosts.
Parts context_tables(const Report& report);

}  // namespace psbench::results
