// The pages of ab, compare and trend.
#pragma once

#include <map>
#include <string>

#include "psbench/results/analysis/comparison.h"
#include "psbench/results/analysis/trend.h"
#include "psbench/results/report/page.h"

namespace psbench::results {

/// Holds busbw_factor() for each collective by its name, since verdicts carry only `mb_per_s`.
using BusbwFactors = std::map<std::string, double>;
BusbwFactors busbw_factors(const Document& document, BusbwFactors known = {});

struct ComparisonReport {
  Comparison comparison;
  BusbwFactors baseline;
  BusbwFactors candidate;
  bool strict = false;  ///< JUnit then counts an inconclusive case as a failure.
};

struct TrendReport {
  Trend trend;
  BusbwFactors factors;
};

Page page_of(const ComparisonReport& report);
Page page_of(const TrendReport& report);
std::string comparison_junit(const ComparisonReport& report);

}  // namespace psbench::results
