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

/// A figure that can be a chart's vertical axis.
struct Quantity {
  const char* unit;
  Chart::Point (*of)(const Case& result);  ///< At 0 if the case lacks it.
};

extern const Quantity kRate;
/// The median, with a range up to the 99th percentile.
extern const Quantity kLatency;
extern const Quantity kMessageRate;

/// A chart for each setting of the other parameters at which the dimension varies.
std::vector<Chart> charts_by(const Report& report, const Dimension& dimension,
                             const Quantity& quantity = kRate);

std::size_t style_of(const Report& report, const std::string& series);

Chart soak_chart(const std::string& title, const Soak& soak);

}  // namespace psbench::results
