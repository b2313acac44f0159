// The sample must not be empty in any of these functions.
#pragma once

#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

double mean(const std::vector<double>& sample);
double median(std::vector<double> sample);

/// Returns the median with a distribution-free confidence interval: the closest pair of order
/// statistics that gives at least 95%. Fewer than six values cannot reach 95%, so they give their
/// range and its actual confidence.
Estimate estimate_median(std::vector<double> sample);

/// Jain's index, which is 1 for equal rates, and 1/n if one of n rates is all of the sum.
double jain_index(const std::vector<double>& rates);

}  // namespace psbench::results
