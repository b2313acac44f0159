#include "psbench/results/analysis/intervals.h"

#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numbers>

#include "psbench/results/analysis/statistics.h"

namespace psbench::results {
namespace {

// The mixture's precision. With 2, the test is most sensitive to about 0.7 standard deviations.
constexpr double kMixturePrecision = 2;
// No machine is steadier than this from one run to the next.
constexpr double kLeastDrift = 0.01;
constexpr std::size_t kFewestRuns = 5;
// A jump between runs of this many times the median jump is a change point, not noise. The median
// jump is 0.67 standard deviations of the difference between two runs.
constexpr double kChangePointFactor = 8;

}  // namespace

Moments Moments::of(const std::vector<double>& sample) {
  if (sample.empty()) return {};
  Moments moments{.count = static_cast<double>(sample.size()), .mean = results::mean(sample)};
  for (const double value : sample) moments.variance += std::pow(value - moments.mean, 2);
  moments.variance /= std::max(moments.count - 1, 1.0);
  return moments;
}

double critical_t(double degrees_of_freedom, double error_rate) {
  // Boost would otherwise work in long double, which Arm computes in software.
  using InDoubles = boost::math::policies::policy<boost::math::policies::promote_double<false>>;
  const boost::math::students_t_distribution<double, InDoubles> distribution(degrees_of_freedom);
  return quantile(complement(distribution, error_rate / 2));
}

// The interval holds every mean for which the t test's likelihood ratio, mixed over normally
// distributed effect sizes, is below 1 / error_rate. That ratio is a martingale, so Ville's
// inequality bounds the error.
std::optional<double> sequential_radius(const Moments& differences, double error_rate) {
  const double n = differences.count;
  if (n < 2) return std::nullopt;
  const double weight = n + kMixturePrecision;
  const double root = std::pow(error_rate * error_rate * kMixturePrecision / weight, 1 / n);
  const double room = root * weight - kMixturePrecision;
  if (room <= 0) return std::nullopt;
  return std::sqrt(differences.variance * (n - 1) / n * weight * (1 - root) / room);
}

std::optional<RunNoise> RunNoise::of(const std::vector<double>& run_means) {
  if (run_means.size() < kFewestRuns) return std::nullopt;
  std::vector<double> jumps;
  for (std::size_t i = 1; i < run_means.size(); ++i)
    jumps.push_back(std::abs(run_means[i] - run_means[i - 1]));
  const double step = kChangePointFactor * std::max(median(jumps), kLeastDrift);
  std::erase_if(jumps, [&](double jump) { return jump > step; });
  for (double& jump : jumps) jump = jump * jump / 2;
  // Successive differences overlap, which leaves each worth two thirds of an independent one.
  return RunNoise{mean(jumps), static_cast<double>(jumps.size()) * 2 / 3};
}

std::optional<double> two_run_radius(const Moments& base, const Moments& next,
                                     const std::optional<RunNoise>& history, double error_rate) {
  double freedom = base.count + next.count - 2;
  if (freedom < 1 && !history) return std::nullopt;
  const double launch = ((base.count - 1) * base.variance + (next.count - 1) * next.variance) /
                        std::max(freedom, 1.0);
  const double sampling = launch * (1 / base.count + 1 / next.count);
  // Without a history, each run is taken to drift as much as its launches differ.
  double estimated = sampling + 2 * launch;
  if (history) {
    estimated = std::max(2 * history->variance, sampling);
    if (estimated > sampling || freedom < 1) freedom = history->degrees_of_freedom;
  }
  // The estimated noise and the least drift each get their own critical value. Otherwise a few
  // launches that happen to agree would give too narrow an interval.
  return std::hypot(critical_t(freedom, error_rate) * std::sqrt(estimated),
                    critical_t(HUGE_VAL, error_rate) * std::numbers::sqrt2 * kLeastDrift);
}

}  // namespace psbench::results
