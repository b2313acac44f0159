#include "psbench/bench/study/tuning.h"
#include "psbench/results/analysis/summary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace psbench::bench {
namespace {

TEST(Tuning, TheFitRecoversItsCurve) {
  std::map<std::uint32_t, double> seconds;
  for (const std::uint32_t n : {1, 2, 4, 8}) seconds[n] = 72.0 / n + 2 * (n - 1) + 5;
  const ScalingFit fit = ScalingFit::of(seconds).value_or(ScalingFit{});
  EXPECT_NEAR(fit.c, 5, 1e-9);
  EXPECT_NEAR(fit.best_count(), 6, 1e-9);
}

TEST(Tuning, AFitWithANegativeTermIsDropped) {
  EXPECT_FALSE(ScalingFit::of({{1, 10}, {2, 12}, {4, 13}, {8, 13.5}}));
  EXPECT_FALSE(ScalingFit::of({{1, 70}, {2, 35}, {4, 19}, {8, 14}}));
}

// A simulated machine, on which a launch takes a second and varies by 8%.
struct Machine {
  double best_count = 1;
  double best_chunk = 0;
  std::mt19937_64 random{6116};
  double clock = 0;

  [[nodiscard]] double true_rate(const results::Params& params) const {
    const double seconds = best_count * best_count / params.ps() + params.ps() - 1 + 4;
    return 1000 / seconds / (1 + 0.2 * std::abs(std::stod(params.text("chunk")) - best_chunk));
  }

  results::Params tuned(double budget) {
    clock = 0;
    const auto measure = [this](results::Case& trial) {
      ++clock;
      trial.repetitions.push_back(
          {true_rate(trial.params) * std::lognormal_distribution(0.0, 0.08)(random)});
      results::summarise(trial);
      return true;
    };
    return tune({}, {{1, 2, 4, 8, 16, 32, 64},
                     {"0", "1", "2", "3", "4", "5"},
                     "3",
                     budget,
                     measure,
                     [this] { return clock; },
                     [](const std::string&) {}})
        .front()
        .params;
  }
};

TEST(Tuning, FindsTheOptimumInAThirdOfASweepsLaunches) {
  Machine machine;
  int near = 0;
  for (int trial = 0; trial < 100; ++trial) {
    const std::uint32_t count = 1 + trial % 24;
    machine.best_count = count;
    machine.best_chunk = trial % 5;
    results::Params ideal;
    ideal.set("ps", std::uint64_t{count});
    ideal.set("chunk", std::to_string(trial % 5));
    const double best = machine.true_rate(ideal);
    near += machine.true_rate(machine.tuned(1000)) >= 0.9 * best ? 1 : 0;
    EXPECT_LE(machine.clock, 7 * 6 * 6 / 3);
  }
  EXPECT_GE(near, 90);
}

TEST(Tuning, KeepsToItsBudget) {
  Machine machine{.best_count = 20};
  for (const double budget : {2, 5, 20}) {
    machine.tuned(budget);
    EXPECT_LE(machine.clock, budget);
  }
}

}  // namespace
}  // namespace psbench::bench
