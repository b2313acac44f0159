#include <gtest/gtest.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "psbench/bench/study/iterations.h"

namespace psbench::bench {
namespace {

// The iterations for a second, given how long a trial takes by its number and its iterations.
double iterations_by(const std::function<double(int, double)>& seconds_of) {
  CaseSpec spec;
  results::Case sized;
  sized.status = results::status::kPlanned;
  int trials = 0;
  size_iterations(spec, sized, 1, [&](results::Case& trial) {
    trial.repetitions.emplace_back().seconds =
        seconds_of(trials++, static_cast<double>(spec.iters));
  });
  return static_cast<double>(sized.params.iters());
}

TEST(Sizing, AHiccupInOneTrialDoesNotShortenTheRepetitions) {
  for (const double each : {1e-6, 1e-3, 0.05, 0.3}) {
    for (const int disturbed : {-1, 0, 1, 2}) {
      const double seconds = each * iterations_by([&](int trial, double iterations) {
                               return each * iterations + (trial == disturbed ? 0.5 : 0);
                             });
      EXPECT_GE(seconds, 1) << each << " in trial " << disturbed;
      EXPECT_LE(seconds, 1.51) << each << " in trial " << disturbed;
    }
  }
}

TEST(Sizing, ABurstAtTheStartDoesNotLengthenThem) {
  const auto shaped = [](int, double iterations) {
    return std::max(1e-5 * iterations, 1e-3 * (iterations - 20));
  };
  EXPECT_NEAR(shaped(0, iterations_by(shaped)), 1.25, 0.25);
}

struct DefaultSizing {
  results::Case sized;
  std::vector<double> trial_seconds;

  // Operations take `each` seconds, but for what `extra` adds to a trial of so many.
  explicit DefaultSizing(double each, const std::function<double(double)>& extra = {}) {
    CaseSpec spec;
    size_iterations(spec, sized, 0, [&](results::Case& trial) {
      const auto iterations = static_cast<double>(spec.iters);
      trial_seconds.push_back(each * iterations + (extra ? extra(iterations) : 0));
      trial.repetitions.push_back(
          {.seconds = trial_seconds.back(), .latency_us = results::Latency{.p50 = 1e6 * each}});
    });
  }

  [[nodiscard]] double iterations() const { return static_cast<double>(sized.params.iters()); }
};

TEST(Sizing, ByDefaultARepetitionHasTenOperationsAndATenthOfASecond) {
  for (const double each : {1e-7, 1e-5, 1e-3, 0.009, 0.02, 5.0}) {
    const DefaultSizing sizing(each, [](double) { return 1e-4; });
    EXPECT_GE(sizing.iterations(), 10) << each;
    EXPECT_GE(sizing.iterations() * each, 0.1) << each;
    EXPECT_LE(sizing.iterations() * each, std::max(0.13, 10 * each)) << each;
    EXPECT_LE(sizing.trial_seconds.size(), 5) << each;
  }
}

TEST(Sizing, ACaseThatIsLongEnoughCostsNoLaunch) {
  const DefaultSizing sizing(0.02);
  EXPECT_EQ(sizing.trial_seconds.size(), 1);
  EXPECT_EQ(sizing.sized.repetitions.size(), 1);
}

TEST(Sizing, AStallDoesNotPassForALongRepetition) {
  for (const double stall : {0.2, 2.0}) {
    const DefaultSizing sizing(1e-6, [stall, first = true](double) mutable {
      return std::exchange(first, false) ? stall : 0;
    });
    EXPECT_GE(sizing.iterations(), 1e5) << stall;
    EXPECT_TRUE(sizing.sized.repetitions.empty()) << stall;
  }
}

TEST(Sizing, NoTrialRunsAwayWhenABurstHidesASlowLink) {
  // The first 100 operations pass at once, and later ones a thousand times more slowly.
  const DefaultSizing sizing(1e-6, [](double count) { return 1e-3 * std::max(0.0, count - 100); });
  EXPECT_LT(*std::max_element(sizing.trial_seconds.begin(), sizing.trial_seconds.end()), 4);
}

}  // namespace
}  // namespace psbench::bench
