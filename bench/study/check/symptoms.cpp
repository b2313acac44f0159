#include "psbench/bench/study/check/symptoms.h"

#include <algorithm>
#include <cmath>

#include "psbench/results/analysis/fleet.h"

namespace psbench::bench {
namespace {

using results::PairFigures;
using results::quantile_of;
using Evidence = Symptom::Evidence;

constexpr double kLeastLoss = 1e-4;
constexpr std::uint64_t kFewestLost = 5;

// Of four hosts, a bad one is in half of the pairs. So the median is the better of the middle two.
constexpr double kLowMedian = 0.5 - 1e-9;
constexpr double kHighMedian = 0.5 + 1e-9;

double rate_at(const Ledger& ledger, double share) {
  return quantile_of(ledger.record().pairs, &PairFigures::mb_per_s, is_small(ledger) ? 1 : share)
      .value_or(0);
}

std::optional<Evidence> evidence_if(bool shown, const Evidence& evidence = {}) {
  return shown ? std::optional(evidence) : std::nullopt;
}

bool is_cut_off(const PairFigures& figures) { return figures.failure && !figures.corrupt; }

}  // namespace

bool is_small(const Ledger& ledger) {
  return ledger.present_hosts().size() < kFewestHostsForAMedian;
}

double usual_rate(const Ledger& ledger) { return rate_at(ledger, kHighMedian); }

// Each try may cost a timeout, so there are few.
Symptom unreachable_symptom() {
  return {.kind = results::kind::kUnreachable,
          .retests = 1,
          .partners = 1,
          .has_direction = false,
          .suspicion = [](Pair, const PairFigures& entry) { return is_cut_off(entry) ? 1 : 0; },
          .evidence_in = [](const PairFigures& retest) { return evidence_if(is_cut_off(retest)); }};
}

Symptom corrupt_symptom() {
  return {.kind = results::kind::kCorrupt,
          .retests = 0,
          .partners = 1,
          .suspicion = [](Pair, const PairFigures& entry) { return entry.corrupt ? 1 : 0; },
          .evidence_in =
              [](const PairFigures& retest) { return evidence_if(retest.corrupt.has_value()); }};
}

// A full link drops packets too. So loss at full rate only raises a suspicion, and a trickle
// decides.
Symptom lossy_symptom(const Ledger& ledger) {
  const double usual =
      quantile_of(ledger.record().pairs, &PairFigures::full_rate_loss, 0.75).value_or(0);
  return {.kind = results::kind::kLossy,
          .traffic = Traffic::Trickle,
          .retests = 1,
          .patience = 4,
          .suspicion =
              [&ledger, usual](Pair pair, const PairFigures& entry) {
                const PairFigures* back = ledger.find(pair.reversed());
                if (entry.lost_packets || (back != nullptr && back->lost_replies)) return 2.0;
                const double loss = entry.full_rate_loss.value_or(0);
                return loss > std::max(10 * kLeastLoss, 3 * usual) ? std::min(loss, 1.0) : 0;
              },
          .evidence_in =
              [](const PairFigures& retest) {
                const std::uint64_t lost = retest.lost_packets.value_or(0);
                return evidence_if(lost >= kFewestLost && retest.loss >= kLeastLoss,
                                   {{"loss", retest.loss.value_or(0)},
                                    {"lost_packets", static_cast<double>(lost)}});
              }};
}

Symptom latency_symptom(const Ledger& ledger, const CheckLimits& limits) {
  // Healthy pairs differ by their number of switches, and by how deeply their CPUs sleep.
  constexpr double kFactor = 3;
  constexpr double kLeastExcessUs = 100;
  const double usual = quantile_of(ledger.record().pairs, &PairFigures::latency_us,
                                   is_small(ledger) ? 0 : kLowMedian)
                           .value_or(0);
  const double unusual = std::max(kFactor * usual, usual + kLeastExcessUs);
  const double most = std::min(unusual, limits.max_latency_us.value_or(HUGE_VAL));
  Evidence basis{{is_small(ledger) ? "best_latency_us" : "median_latency_us", usual}};
  if (most < unusual) basis["max_latency_us"] = most;
  return {
      .kind = results::kind::kLatency,
      .traffic = Traffic::Pings,
      .retests = 3,
      .patience = 100,
      .has_direction = false,
      .suspicion = [most](Pair,
                          const PairFigures& entry) { return entry.latency_us.value_or(0) - most; },
      .evidence_in =
          [most, basis](const PairFigures& retest) {
            Evidence evidence = basis;
            evidence["latency_us"] = retest.latency_us.value_or(0);
            return evidence_if(retest.latency_us > most, evidence);
          }};
}

Symptom slow_symptom(const Ledger& ledger, const CheckLimits& limits, double quantile) {
  const double floor = limits.min_mb_per_s.value_or(0);
  const double usual = usual_rate(ledger);
  const double least = std::max(floor, (1 - limits.tolerance) * usual);
  const double suspect_below =
      std::max(floor, (1 - limits.tolerance) * rate_at(ledger, std::max(quantile, kHighMedian)));
  Evidence basis{{is_small(ledger) ? "best_mb_per_s" : "median_mb_per_s", usual}};
  if (least == floor) basis["min_mb_per_s"] = floor;
  return {.kind = results::kind::kSlow,
          .patience = 32,
          .suspicion =
              [suspect_below](Pair, const PairFigures& entry) {
                return suspect_below - entry.mb_per_s.value_or(HUGE_VAL);
              },
          .evidence_in =
              [least, basis](const PairFigures& retest) {
                Evidence evidence = basis;
                evidence["mb_per_s"] = retest.mb_per_s.value_or(0);
                return evidence_if(retest.mb_per_s && retest.mb_per_s < least, evidence);
              }};
}

}  // namespace psbench::bench
