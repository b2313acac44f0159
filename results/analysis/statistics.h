// None of these takes an empty sample.
#pragma once

#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

double mean(const std::vector<double>& sample);
double median(std::vector<double> sample);

/// The median, between the closest pair of order statistics that covers the true median with
/// at least 95% confidence, whatever the distribution. Fewer than six values cannot reach that:
/// they give their range, and the confidence that it has.
Estimate estimate_median(std::vector<double> sample);

}  // namespace psbench::results
