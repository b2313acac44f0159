#include "psbench/bench/study/check/cpu_shortage.h"

#include <algorithm>

namespace psbench::bench {
namespace {

using results::PairFigures;

constexpr std::ptrdiff_t kMostRetests = 32;

std::ptrdiff_t count_rates(const std::vector<PairFigures>& pairs) {
  return std::count_if(pairs.begin(), pairs.end(),
                       [](const PairFigures& each) { return each.mb_per_s.has_value(); });
}

}  // namespace

bool cpu_may_set_the_median(const Ledger& ledger, const CheckLimits& limits) {
  // Fewer hosts run one pair in a round, and are judged by the best pair.
  if (is_small(ledger)) return false;
  const std::vector<PairFigures>& pairs = ledger.record().pairs;
  const std::ptrdiff_t rates = count_rates(pairs);
  const double clearly_higher = usual_rate(ledger) * (1 + limits.tolerance / 3);
  const auto may_be_higher = std::count_if(pairs.begin(), pairs.end(), [&](const auto& each) {
    return each.short_of_cpu || each.mb_per_s > clearly_higher;
  });
  return rates > 0 && 2 * may_be_higher >= rates;
}

void retest_pairs_short_of_cpu(Ledger& ledger, const CheckLimits& limits) {
  std::vector<Pair> starved;
  for (const Pair pair : ledger.pairs()) {
    if (ledger.find(pair)->short_of_cpu) starved.push_back(pair);
  }
  // Half of the pairs would still be starved after the last retest.
  if (std::ssize(starved) - count_rates(ledger.record().pairs) / 2 >= kMostRetests) return;
  starved.resize(std::min(std::ssize(starved), kMostRetests));
  for (const Pair pair : starved) {
    if (!cpu_may_set_the_median(ledger, limits)) return;
    if (ledger.has(pair)) ledger.retest(pair, Traffic::Bulk);
  }
}

}  // namespace psbench::bench
