#include "psbench/bench/study/check/symptoms.h"

#include <algorithm>
#include <cmath>

#include "psbench/results/analysis/fleet.h"

namespace psbench::bench {
namespace {

using results::PairFigures;
using Retests = std::span<const PairFigures>;
using Is = PairVerdict::Is;

constexpr double kLeastLoss = 1e-4;
constexpr std::uint64_t kFewestLost = 5;
// A path may damage data only now and then, so one clean transfer does not clear it.
constexpr std::size_t kCleanTransfers = 6;
// Retests that were short of CPU time may settle nothing.
constexpr std::size_t kMostTimings = 5;

bool is_unreachable(const PairFigures& figures) { return figures.failure && !figures.corrupt; }

struct LossSample {
  std::uint64_t packets = 0;
  std::uint64_t lost = 0;
  double loss = 0;

  explicit LossSample(Retests retests) {
    for (const PairFigures& each : retests) {
      packets += each.packets.value_or(0);
      lost += each.lost_packets.value_or(0);
      loss += each.loss.value_or(0) * static_cast<double>(each.packets.value_or(0));
    }
    loss /= std::max(1.0, static_cast<double>(packets));
  }

  [[nodiscard]] PairVerdict verdict(bool enough_to_pass) const {
    if (lost >= kFewestLost && loss >= kLeastLoss)
      return {Is::Bad, {{"loss", loss}, {"lost_packets", static_cast<double>(lost)}}};
    return {enough_to_pass ? Is::Good : Is::Unclear};
  }
};

// The median of each host's best RTT, which stays healthy even if half of the hosts are faulty.
double healthy_latency(const Ledger& ledger) {
  std::vector<double> best(ledger.hosts().size(), HUGE_VAL);
  for (std::size_t i = 0; const Pair pair : ledger.pairs()) {
    const double latency = ledger.record().pairs[i++].latency_us.value_or(HUGE_VAL);
    best[pair.from] = std::min(best[pair.from], latency);
  }
  std::erase(best, HUGE_VAL);
  std::sort(best.begin(), best.end());
  return best.empty() ? 0 : best[few_hosts(ledger) ? 0 : (best.size() - 1) / 2];
}

// A rate that a long wait for a CPU could explain counts only if every further retest is low too.
bool proves_slow(Retests low_rates, double least_mb_per_s) {
  const auto ceiling = low_rates.size() < kMostTimings ? max_rate_ceiling : rate_ceiling;
  return std::ranges::any_of(
      low_rates, [&](const PairFigures& each) { return ceiling(each) < least_mb_per_s; });
}

}  // namespace

bool few_hosts(const Ledger& ledger) {
  return ledger.present_hosts().size() < kFewestHostsForAMedian;
}

Symptom unreachable_symptom() {
  return {.kind = results::kind::kUnreachable,
          .traffic = Traffic::Reach,
          .is_failure = true,
          .has_direction = false,
          .suspicion = [](Pair, const PairFigures& entry) { return is_unreachable(entry) ? 1 : 0; },
          .judge =
              [](Retests retests) {
                const PairFigures& last = retests.back();
                return PairVerdict{is_unreachable(last) ? Is::Bad : Is::Good, {}, last.failure};
              }};
}

Symptom corrupt_symptom() {
  return {.kind = results::kind::kCorrupt,
          .most_retests = kCleanTransfers,
          .is_failure = true,
          .suspicion = [](Pair, const PairFigures& entry) { return entry.corrupt ? 1 : 0; },
          .judge = [](Retests retests) -> PairVerdict {
            const PairFigures& last = retests.back();
            if (last.corrupt && !last.corrupt_reply) return {Is::Bad, {}, last.failure};
            return {last.mb_per_s && retests.size() == kCleanTransfers ? Is::Good : Is::Unclear};
          }};
}

Symptom lossy_symptom(const Ledger& ledger, const CheckLimits& limits) {
  return {.kind = results::kind::kLossy,
          .traffic = Traffic::SmallPackets,
          .most_retests = 12,
          .stays_suspect = true,
          .suspicion =
              [&ledger](Pair pair, const PairFigures& entry) {
                const PairFigures* back = ledger.find(pair.reversed());
                if (entry.lost_packets) return 1 + entry.loss.value_or(0);
                return back != nullptr && back->lost_replies ? 1.0 : 0.0;
              },
          .judge =
              [packets = limits.packets_for_a_pass](Retests retests) {
                // This is a sequential test of 0.5% loss against 0.01%. One lost packet outweighs
                // 800 that arrive.
                const LossSample sample(retests);
                return sample.verdict(sample.packets >= packets + sample.lost * packets * 2 / 5);
              }};
}

Symptom unsampled_loss_symptom(const Ledger& ledger, const CheckLimits& limits) {
  Symptom symptom = lossy_symptom(ledger, limits);
  symptom.suspicion = [packets = limits.packets_for_a_pass](Pair, const PairFigures& entry) {
    return entry.loss && entry.packets.value_or(0) < packets ? 1 : 0;
  };
  return symptom;
}

// A saturated link drops packets too, so loss at full rate only makes a pair a suspect. A retest
// with light traffic decides.
Symptom full_rate_loss_symptom(const Ledger& ledger) {
  const double usual =
      results::quantile_of(ledger.record().pairs, &PairFigures::full_rate_loss, 0.25).value_or(0);
  return {.kind = results::kind::kLossy,
          .traffic = Traffic::Trickle,
          .most_retests = 3,
          .stays_suspect = true,
          .suspicion =
              [usual](Pair, const PairFigures& entry) {
                const double loss = entry.full_rate_loss.value_or(0);
                return loss > std::max(10 * kLeastLoss, 3 * usual) ? loss : 0;
              },
          .judge =
              [](Retests retests) {
                const LossSample sample(retests);
                return sample.verdict(sample.packets > 0 && sample.lost == 0);
              }};
}

Symptom latency_symptom(const Ledger& ledger, const CheckLimits& limits) {
  // Healthy pairs differ by their number of switches, and by how deeply their CPUs sleep.
  constexpr double kFactor = 3;
  constexpr double kLeastExcessUs = 100;
  const double healthy = healthy_latency(ledger);
  // A host's best RTT is within its own switch, so the norm is the median of the pairs near it.
  std::vector<double> near;
  for (const PairFigures& entry : ledger.record().pairs) {
    if (entry.latency_us && entry.latency_us <= kFactor * healthy + kLeastExcessUs)
      near.push_back(entry.latency_us.value_or(0));
  }
  std::sort(near.begin(), near.end());
  const double usual = near.empty() || few_hosts(ledger) ? healthy : near[(near.size() - 1) / 2];
  const double unusual = std::max(kFactor * usual, usual + kLeastExcessUs);
  const double most = std::min(unusual, limits.max_latency_us.value_or(HUGE_VAL));
  PairVerdict::Measurements basis{{"healthy_latency_us", usual}};
  if (most < unusual) basis["max_latency_us"] = most;
  return {
      .kind = results::kind::kLatency,
      .traffic = Traffic::Pings,
      .most_retests = kMostTimings,
      .has_direction = false,
      .stays_suspect = true,
      .suspicion = [most](Pair,
                          const PairFigures& entry) { return entry.latency_us.value_or(0) - most; },
      .judge = [most, basis](Retests retests) -> PairVerdict {
        const PairFigures& last = retests.back();
        if (!last.latency_us) return {};
        // Waiting for a CPU delays most round trips, but a long path delays all of them.
        if ((last.short_of_cpu ? last.min_latency_us : last.latency_us) <= most) return {Is::Good};
        PairVerdict late{retests.size() > 1 ? Is::Bad : Is::Unclear, basis};
        late.evidence["latency_us"] = *last.latency_us;
        return late;
      }};
}

Symptom slow_symptom(double healthy_mb_per_s, const CheckLimits& limits) {
  const double floor = limits.min_mb_per_s.value_or(0);
  const double least = std::max(floor, (1 - limits.tolerance) * healthy_mb_per_s);
  PairVerdict::Measurements basis{{"healthy_mb_per_s", healthy_mb_per_s}};
  if (least == floor) basis["min_mb_per_s"] = floor;
  return {.kind = results::kind::kSlow,
          .most_retests = kMostTimings,
          .suspicion =
              [least](Pair, const PairFigures& entry) {
                return least - entry.mb_per_s.value_or(HUGE_VAL);
              },
          .judge = [least, basis](Retests retests) -> PairVerdict {
            const PairFigures& last = retests.back();
            if (!last.mb_per_s) return {};
            if (*last.mb_per_s >= least) return {Is::Good};
            PairVerdict slow{proves_slow(retests, least) ? Is::Bad : Is::Unclear, basis};
            const PairFigures best = std::ranges::max(retests, {}, &PairFigures::mb_per_s);
            slow.evidence["mb_per_s"] = best.mb_per_s.value_or(0);
            if (best.xmit_wait) slow.evidence["xmit_wait"] = *best.xmit_wait;
            return slow;
          }};
}

}  // namespace psbench::bench
