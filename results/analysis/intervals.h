// Intervals for a change. Values are logarithms; docs/regressions.md gives the reasoning.
#pragma once

#include <optional>
#include <vector>

namespace psbench::results {

struct Moments {
  double count = 0;
  double mean = 0;
  double variance = 0;  ///< Unbiased; 0 for fewer than two values.

  static Moments of(const std::vector<double>& sample);
};

/// Half the width of an interval for the mean of paired differences, which fails with probability
/// `error_rate` at most, however often it is looked at. Nothing while there are too few pairs.
std::optional<double> sequential_radius(const Moments& differences, double error_rate);

/// How much the mean of a whole run varies from one run to the next.
struct RunNoise {
  double variance = 0;
  double degrees_of_freedom = 0;

  /// From the means of successive runs, passing over real steps. Nothing for fewer than five.
  static std::optional<RunNoise> of(const std::vector<double>& run_means);
};

/// Half the width of an interval for the difference of two runs that were not interleaved.
/// Nothing if their noise cannot be estimated.
std::optional<double> two_run_radius(const Moments& base, const Moments& next,
                                     const std::optional<RunNoise>& history, double error_rate);

/// The t that is exceeded in size with this probability.
double critical_t(double degrees_of_freedom, double error_rate);

}  // namespace psbench::results
