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
  std::optional<double> oversubscription;  ///< The ratio that the fabric has by design.
  std::optional<double> port_mb_per_s;  ///< The rate of the rail's ports, if a pair should near it.
  /// A path with 0.5% loss delivers this many packets in a row only once in 20,000 tries.
  std::uint64_t packets_for_a_pass = 2000;

  /// Whether the fabric has so much oversubscription by design.
  [[nodiscard]] bool allows(double ratio) const {
    return (1 - tolerance) * ratio <= oversubscription;
  }
};

/// With fewer hosts, one bad host is in most of the pairs, and so sets the median.
constexpr std::size_t kFewestHostsForAMedian = 4;

/// Whether too few hosts are present for a median.
bool few_hosts(const Ledger& ledger);

/// What a pair's retests show.
struct PairVerdict {
  using Measurements = std::map<std::string, double>;
  enum class Is : std::uint8_t { Unclear, Good, Bad };

  Is is = Is::Unclear;
  Measurements evidence;
  std::optional<std::string> reason;

  [[nodiscard]] bool good() const { return is == Is::Good; }
  [[nodiscard]] bool bad() const { return is == Is::Bad; }
};

struct Symptom {
  std::string kind;
  Traffic traffic = Traffic::Bulk;  ///< The traffic that retests use.
  std::size_t most_retests = 1;     ///< After this many, the verdict stays unclear.
  /// Whether the symptom is a failure, which counts without a retest. A bad figure needs one.
  bool is_failure = false;
  bool has_direction = true;
  /// Whether a pair's entry may still look suspect after a retest has cleared it, so that
  /// FaultFinder must remember the retest.
  bool stays_suspect = false;
  /// Scores a pair; above 0 means a suspect. The highest score is investigated first.
  std::function<double(Pair, const results::PairFigures&)> suspicion;
  /// Judges the retests so far. While the verdict is unclear, another retest follows.
  std::function<PairVerdict(std::span<const results::PairFigures>)> judge;
};

Symptom unreachable_symptom();
Symptom corrupt_symptom();

// These symptoms compare with the fleet's current figures. The ledger must outlive them.

/// Suspects the pairs that lost packets under light traffic.
Symptom lossy_symptom(const Ledger& ledger, const CheckLimits& limits);
/// Suspects the pairs that have sent too few packets to tell.
Symptom unsampled_loss_symptom(const Ledger& ledger, const CheckLimits& limits);
/// Suspects the pairs with unusually high loss at full rate, and retests with full-size packets.
Symptom full_rate_loss_symptom(const Ledger& ledger);
Symptom latency_symptom(const Ledger& ledger, const CheckLimits& limits);
Symptom slow_symptom(double healthy_mb_per_s, const CheckLimits& limits);

}  // namespace psbench::bench
