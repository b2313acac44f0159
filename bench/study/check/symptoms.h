// What makes a pair a suspect, and what confirms or clears it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "psbench/bench/study/check/ledger.h"

namespace psbench::bench {

struct CheckLimits {
  double tolerance = 0.15;  ///< The share by which a rate may be below the healthy one.
  std::optional<double> min_mb_per_s;
  std::optional<double> max_latency_us;
  /// A path that loses 0.5% delivers this many in a row once in 20,000 tries.
  std::uint64_t packets_for_a_pass = 2000;
};

/// With fewer, one bad host is in most of the pairs, and so sets the median.
constexpr std::size_t kFewestHostsForAMedian = 4;

/// Whether too few hosts are present for a median.
bool is_small(const Ledger& ledger);

/// What a pair's retests show.
struct PairVerdict {
  using Evidence = std::map<std::string, double>;
  enum class Is : std::uint8_t { Unclear, Good, Bad };

  Is is = Is::Unclear;
  Evidence evidence;
  std::optional<std::string> reason;

  [[nodiscard]] bool good() const { return is == Is::Good; }
  [[nodiscard]] bool bad() const { return is == Is::Bad; }
};

struct Symptom {
  std::string kind;
  Traffic traffic = Traffic::Bulk;  ///< For retests.
  std::size_t most_retests = 1;     ///< After which the verdict stays unclear.
  /// A failure on record needs no retest to count. A figure does.
  bool is_failure = false;
  bool has_direction = true;
  /// A retest that clears the pair may leave it a suspect by its entry, so Blame must remember it.
  bool stays_suspect = false;
  /// Above 0 for a suspect. The highest is looked at first.
  std::function<double(Pair, const results::PairFigures&)> suspicion;
  /// Gets the retests so far. While the verdict is unclear, another follows.
  std::function<PairVerdict(std::span<const results::PairFigures>)> judge;
};

Symptom unreachable_symptom();
Symptom corrupt_symptom();

// These judge by the fleet's figures as they are now. The ledger must outlive them.

/// Suspects the pairs that lost packets under light traffic.
Symptom lossy_symptom(const Ledger& ledger, const CheckLimits& limits);
/// Suspects the pairs that have sent too few packets to tell.
Symptom unsampled_loss_symptom(const Ledger& ledger, const CheckLimits& limits);
/// Suspects the pairs that lost unusually many at full rate, and tries them with full-size packets.
Symptom full_rate_loss_symptom(const Ledger& ledger);
Symptom latency_symptom(const Ledger& ledger, const CheckLimits& limits);
Symptom slow_symptom(double healthy_mb_per_s, const CheckLimits& limits);

}  // namespace psbench::bench
