// Results as plain text.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/model.h"
#include "psbench/results/report/table.h"

namespace psbench::results {

/// "verified", with a warning if it was emulated; or the status and its reason.
std::string outcome_text(const Case& shown);

/// These two are empty for a case that is not shaped like training.
std::string steps_text(const Case& shown);
std::string imbalance_text(const Case& shown);

std::string format_interval(const Estimate& estimate);
std::string cpus_of_role(const Case& shown, const std::string& role);
std::string settings_in_force(const Case& shown);

std::string outage_text(const Outage& outage);
/// Sentences on the worst interval and the outages.
std::vector<std::string> soak_summary(const Soak& soak);

/// The rate of each worker with each server. It has no columns if there are too many.
Table link_table(const Case& shown);
/// Such as "ps:0, ps:1 on a; worker:0 on b".
std::string seating_text(const Case& shown);

/// All that is known about one case, beginning with the original benchmark's line per worker.
std::string case_details(const Case& shown);

/// "0-3,8", as Linux writes lists of CPUs.
std::string format_list(const std::vector<int>& ascending);

}  // namespace psbench::results
