// What makes a pair a suspect, and what confirms it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "psbench/bench/study/check/ledger.h"

namespace psbench::bench {

struct CheckLimits {
  double tolerance = 0.15;  ///< The share by which a rate may be below the median.
  std::optional<double> min_mb_per_s;
  std::optional<double> max_latency_us;
};

/// With fewer, one bad host is in most of the pairs, and so sets the median.
constexpr std::size_t kFewestHostsForAMedian = 4;

/// Whether too few hosts are present for a median.
bool is_small(const Ledger& ledger);
/// The median rate, or a small fleet's best; 0 if no pair has one.
double usual_rate(const Ledger& ledger);

struct Symptom {
  using Evidence = std::map<std::string, double>;

  std::string kind;
  Traffic traffic = Traffic::Bulk;  ///< For retests.
  /// Retests of the pair itself, all of which must show it. With none, the first sign counts.
  int retests = 2;
  int partners = 2;  ///< With each of which a host must show it, to be blamed.
  /// The other suspects are left alone once so many in a row have been cleared.
  std::size_t patience = SIZE_MAX;
  bool has_direction = true;
  /// Above 0 for a suspect. The highest is looked at first.
  std::function<double(Pair, const results::PairFigures&)> suspicion;
  /// Nothing if a retest does not show it.
  std::function<std::optional<Evidence>(const results::PairFigures&)> evidence_in;
};

Symptom unreachable_symptom();
Symptom corrupt_symptom();
/// These judge by the fleet's figures as they are now. The ledger must outlive the first.
Symptom lossy_symptom(const Ledger& ledger);
Symptom latency_symptom(const Ledger& ledger, const CheckLimits& limits);
/// Pairs are suspects if they are slow against this quantile of the rates.
Symptom slow_symptom(const Ledger& ledger, const CheckLimits& limits, double quantile);

}  // namespace psbench::bench
