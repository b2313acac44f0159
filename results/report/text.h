// Results as plain text.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/report.h"
#include "psbench/results/report/table.h"

namespace psbench::results {

/// Such as ", over rc_mlx5", or empty.
std::string route_of(const Case& shown);
/// "verified", with any limit to that; or else "NOT verified", or the status.
std::string verified_text(const Case& shown);
/// The same with the reason for a status, the marks of its warnings, and the route.
std::string outcome_text(const Case& shown);
/// A line for each kind of warning that the entries have.
std::vector<std::string> warning_lines(const std::vector<const Entry*>& entries);
/// Its warnings, notes, slow links and outages, and the layout of a planned cluster.
std::vector<std::string> remarks_on(const Case& shown);
std::string limit_text(const Limit& limit);
/// Whether its message rate is worth showing.
bool has_small_messages(const Case& shown);

/// These two are empty for a case that is not shaped like training.
std::string steps_text(const Case& shown);
std::string imbalance_text(const Case& shown);

/// How many are moved, and how. Empty if it has none.
std::string blocks_text(const Case& shown);

std::string figure_if_any(const std::optional<double>& figure);
std::string format_interval(const Estimate& estimate);
std::string cpus_of_role(const Case& shown, const std::string& role);
std::string settings_in_force(const Case& shown);

std::string outage_text(const Outage& outage);
/// Sentences on the worst interval and the outages.
std::vector<std::string> soak_summary(const Soak& soak);

/// The rate of each worker with each server. It has no columns if there are too many.
Table link_table(const Case& shown);
/// Each with its entry's name. If they are many, only those with something slow in them.
std::vector<std::pair<std::string, Table>> link_tables(const Report& report);
/// Such as "a, b". Empty for cases that were run on this host without a launcher.
std::string hosts_of(const std::vector<const Entry*>& entries);
std::string hosts_of(const Case& shown);
/// Such as "ps:0, ps:1 on a; worker:0 on b".
std::string layout_text(const Case& shown);

/// A UUID's first group, which --gpus takes too.
std::string short_gpu_name(const Task& task);
/// Each task's CPUs, memory and devices. Empty if it is not known where they run.
std::string placement_text(const Case& shown);

/// All that is known about one case, beginning with the original benchmark's line per worker.
std::string case_details(const Case& shown);

}  // namespace psbench::results
