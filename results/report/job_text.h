// What a case that runs a job's schedule says about the job.
#pragma once

#include "psbench/results/report/row_labels.h"

namespace psbench::results {

/// Lists the traffic of each group, and says what a step took or needs at least. It is empty for
/// any other case.
Parts job_parts(const Case& shown);
/// Sets the steps of several cases side by side, and gives a few cases' traffic.
Section job_section(const Entries& rows, const RowLabels& labels);

}  // namespace psbench::results
