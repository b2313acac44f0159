// Intervals for a change. Values are logarithms; docs/reference/regressions.md gives the reasoning.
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

/// Returns the half-width of an interval for the mean of paired differences. It misses with
/// probability `error_rate` at most, even if it is checked after every pair. Returns nothing while
/// there are too few pairs.
std::optional<double> sequential_radius(const Moments& differences, double error_rate);

/// How much the mean of a whole run varies from one run to the next.
struct RunNoise {
  double variance = 0;
  double degrees_of_freedom = 0;

  /// Estimates the noise from the means of successive runs, ignoring change points. Returns nothing
  /// for fewer than five runs.
  static std::optional<RunNoise> of(const std::vector<double>& run_means);
};

/// Returns the half-width of an interval for the difference of two runs that were not interleaved,
/// or nothing if their noise cannot be estimated.
std::optional<double> two_run_radius(const Moments& base, const Moments& next,
                                     const std::optional<RunNoise>& history, double error_rate);

/// Returns the two-sided critical value of Student's t.
double critical_t(double degrees_of_freedom, double error_rate);

}  // namespace psbench::results
