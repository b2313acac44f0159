#include "psbench/results/analysis/statistics.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <numeric>

namespace psbench::results {

double mean(const std::vector<double>& sample) {
  return std::accumulate(sample.begin(), sample.end(), 0.0) / static_cast<double>(sample.size());
}

double median(std::vector<double> sample) {
  std::sort(sample.begin(), sample.end());
  return (sample[(sample.size() - 1) / 2] + sample[sample.size() / 2]) / 2;
}

Estimate estimate_median(std::vector<double> sample) {
  std::sort(sample.begin(), sample.end());
  const boost::math::binomial below_median(static_cast<double>(sample.size()), 0.5);
  const auto coverage = [&](std::size_t trimmed) {
    return 1 - 2 * cdf(below_median, static_cast<double>(trimmed));
  };
  std::size_t trimmed = 0;
  while (coverage(trimmed + 1) >= 0.95) ++trimmed;
  return {.median = median(sample),
          .ci_low = sample[trimmed],
          .ci_high = sample[sample.size() - 1 - trimmed],
          .confidence = coverage(trimmed)};
}

double jain_index(const std::vector<double>& rates) {
  double sum = 0;
  double squares = 0;
  for (const double rate : rates) {
    sum += rate;
    squares += rate * rate;
  }
  return squares > 0 ? sum * sum / squares / static_cast<double>(rates.size()) : 1;
}

}  // namespace psbench::results
