// Results as plain text.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/model.h"
#include "psbench/results/report/table.h"

namespace psbench::results {

/// "verified", with a warning if it was emulated; or the status and its reason.
std::string outcome_text(const Case& shown);

/// One row for each case.
Table summary_table(const std::vector<Case>& cases);

/// All that is known about one case, beginning with the original benchmark's line per worker.
std::string case_details(const Case& shown);

/// "0-3,8", as Linux writes lists of CPUs.
std::string format_list(const std::vector<int>& ascending);

}  // namespace psbench::results
