#include "psbench/results/analysis/statistics.h"

#include <cmath>
#include <numeric>

#include "property.h"
#include "psbench/results/analysis/histogram.h"

namespace psbench::results {
namespace {

Estimate estimate_of_one_to(std::size_t n) {
  std::vector<double> sample(n);
  std::iota(sample.rbegin(), sample.rend(), 1);
  return estimate_median(sample);
}

// The ranks and levels are those of any table of the sign test.
TEST(MedianInterval, MatchesTheSignTest) {
  for (const auto& [n, rank, level] : {std::tuple{1, 1, 0.0},
                                       {3, 1, 0.75},
                                       {6, 1, 0.96875},
                                       {10, 2, 0.978516},
                                       {20, 6, 0.958611},
                                       {100, 40, 0.9648}}) {
    const Estimate estimate = estimate_of_one_to(n);
    EXPECT_EQ(estimate.median, (n + 1) / 2.0);
    EXPECT_EQ(estimate.ci_low, rank);
    EXPECT_EQ(estimate.ci_high, n + 1 - rank);
    EXPECT_NEAR(estimate.confidence, level, 1e-5);
  }
}

TEST(Histogram, CountsAsStalledWhatOperationsTookBeyondTheMedian) {
  Histogram durations;
  EXPECT_FALSE(durations.stalled_share());
  for (int i = 0; i < 9; ++i) durations.record(1000);
  EXPECT_NEAR(durations.stalled_share().value_or(-1), 0, 0.004);
  durations.record(31'000);
  EXPECT_NEAR(durations.stalled_share().value_or(-1), 0.75, 0.005);
}

TEST(Histogram, QuantilesOfMergedPartsAreWithinItsResolution) {
  expect_property([] {
    std::vector<std::uint64_t> values(1 + any_below(150));
    Histogram merged;
    Histogram part;
    for (std::uint64_t& value : values) {
      value = any_below(1ULL << any_below(45));
      (value % 2 == 0 ? merged : part).record(value);
    }
    merged.merge(part.sparse());
    std::sort(values.begin(), values.end());
    for (const double share : {0.5, 0.99, 1.0}) {
      const auto rank =
          static_cast<std::size_t>(std::ceil(share * static_cast<double>(values.size())));
      const auto exact = static_cast<double>(values[rank - 1]);
      RC_ASSERT(std::abs(merged.quantile(share) - exact) <= 0.004 * exact);
    }
  });
}

}  // namespace
}  // namespace psbench::results
