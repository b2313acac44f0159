// The sentences that sum up a report.
#pragma once

#include <vector>

#include "psbench/results/report/row_labels.h"

namespace psbench::results {

/// Finds the entries that differ only in size and are enough for a curve, from the smallest size.
std::vector<Group> size_curves(const Report& report);

/// Says what won at which sizes, by how much and what limits it, and where each curve peaks.
Lines conclusion_lines(const Report& report, const RowLabels& labels);

}  // namespace psbench::results
