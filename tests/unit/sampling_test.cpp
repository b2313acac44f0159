#include "psbench/bench/study/sampling.h"

#include <gtest/gtest.h>

namespace psbench::bench {
namespace {

// The length of a repetition that is sized for a second, if one trial is held up for half of that.
double sized_with_a_hiccup(double iteration_seconds, int disturbed_trial) {
  CaseSpec spec;
  results::Case sized;
  sized.status = results::status::kPlanned;
  int trials = 0;
  size_iterations(spec, sized, 1, [&](results::Case& trial) {
    trial.repetitions.emplace_back().seconds = iteration_seconds * static_cast<double>(spec.iters) +
                                               (trials++ == disturbed_trial ? 0.5 : 0);
  });
  return iteration_seconds * static_cast<double>(sized.params.iters);
}

TEST(Sizing, AHiccupInOneTrialDoesNotShortenTheRepetitions) {
  for (const double iteration_seconds : {1e-6, 1e-3, 0.05, 0.3}) {
    for (const int trial : {-1, 0, 1, 2}) {
      const double seconds = sized_with_a_hiccup(iteration_seconds, trial);
      EXPECT_GE(seconds, 1) << iteration_seconds << " in trial " << trial;
      EXPECT_LE(seconds, 1.51) << iteration_seconds << " in trial " << trial;
    }
  }
}

}  // namespace
}  // namespace psbench::bench
