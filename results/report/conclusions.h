// The plain sentences that end a report.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/row_labels.h"

namespace psbench::results {

/// The entries that differ only in size, where they are enough to make a curve, from the smallest.
std::vector<Group> size_curves(const Report& report);

/// For each curve, its peak and the size that reaches half of it.
std::vector<std::string> half_peak_lines(const Report& report, const RowLabels& labels);

/// Who won each workload, by how much, and why; or if there are many, how often.
std::vector<std::string> winner_lines(const Report& report, const RowLabels& labels);

}  // namespace psbench::results
