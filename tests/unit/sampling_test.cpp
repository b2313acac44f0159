#include "psbench/bench/study/sampling.h"

#include <gtest/gtest.h>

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
  return static_cast<double>(sized.params.iters);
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

}  // namespace
}  // namespace psbench::bench
