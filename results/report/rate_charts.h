#pragma once

#include <string>
#include <vector>

#include "psbench/results/report/chart.h"
#include "psbench/results/report/report.h"

namespace psbench::results {

/// A parameter that can be a chart's horizontal axis.
struct Dimension {
  std::string key;
  std::string title;
  double (*value)(const Case& result);
  std::string (*label)(double value);
};

/// ps, size, chunk and workers.
const std::vector<Dimension>& dimensions();

/// Rate against the dimension: a chart for each setting of the other parameters where it varies.
std::vector<Chart> rate_charts(const Report& report, const Dimension& dimension);

std::size_t style_of(const Report& report, const std::string& series);

Chart soak_chart(const std::string& title, const Soak& soak);

}  // namespace psbench::results
