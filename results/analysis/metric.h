#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

struct Metric {
  std::string name;
  std::string unit;
  bool higher_is_better = true;
  double (*of)(const Repetition& repetition) = nullptr;  ///< 0 if it was not recorded.
  std::uint64_t least_operations = 0;                    ///< A shorter launch lacks the figure.

  [[nodiscard]] bool is_latency() const { return unit == "us"; }

  /// The logarithms of a case's values, if those are usable. Noise scales with the value, so all
  /// the statistics work on these.
  [[nodiscard]] std::vector<double> logs_of(const Case& measured) const;
};

/// Lists the metrics. The first is the rate, which is the default.
const std::vector<Metric>& metrics();

/// What counts as a change.
struct Criteria {
  Metric metric = metrics().front();
  double threshold = 0.05;
  /// The probability of any false positive, over all cases together.
  double error_rate = 0.01;

  /// Returns the criteria for the runs of one case. Where they have no rate to compare, their
  /// latency is compared instead: the median if every run has that, and otherwise the mean.
  [[nodiscard]] Criteria suited_to(const std::vector<const Case*>& runs) const;

  /// Whether a ratio, given as its logarithm, lies further from 1 than the threshold.
  [[nodiscard]] bool matters(double log_ratio) const;
};

}  // namespace psbench::results
