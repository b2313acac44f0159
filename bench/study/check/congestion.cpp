#include "psbench/bench/study/check/congestion.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>
#include <utility>

#include "psbench/results/analysis/fleet.h"

namespace psbench::bench {
namespace {

using results::PairFigures;
using Groups = std::vector<std::vector<std::uint32_t>>;
using Partition = boost::disjoint_sets_with_storage<>;

// Once congestion is seen, this many more pairings run to tell the groups of hosts apart.
constexpr std::uint32_t kFurtherPairings = 6;
constexpr std::size_t kPairsTriedAlone = 3;
constexpr int kTriesShortOfCpu = 3;
// Few are retested, because behind an oversubscribed trunk most pairs are slow only under load.
constexpr std::size_t kSlowPairsRetested = 8;

// The pairs of one or more pairings, sorted by how they did under load.
struct Flows {
  std::vector<Pair> slow;
  std::vector<Pair> fast;
  std::vector<PairFigures> slow_figures;
  std::set<Pair> short_of_cpu;
  std::set<std::uint32_t> unmeasured;

  // Whether there would be congestion if the pairs that were short of CPU time counted as slow.
  [[nodiscard]] bool may_be_congested() const {
    return !congested() && slow.size() + short_of_cpu.size() >= 2;
  }
  // Congestion needs at least two slow flows that share a link.
  [[nodiscard]] bool congested() const { return slow.size() >= 2; }

  void add(const Flows& more) {
    slow.insert(slow.end(), more.slow.begin(), more.slow.end());
    fast.insert(fast.end(), more.fast.begin(), more.fast.end());
    slow_figures.insert(slow_figures.end(), more.slow_figures.begin(), more.slow_figures.end());
  }
};

Groups groups_in(Partition& partition, const std::vector<std::uint32_t>& hosts) {
  std::map<std::size_t, std::vector<std::uint32_t>> by_root;
  for (const std::uint32_t host : hosts) by_root[partition.find_set(host)].push_back(host);
  Groups groups;
  for (const auto& [root, group] : by_root) groups.push_back(group);
  std::sort(groups.begin(), groups.end());
  return groups;
}

// Across one trunk, the hosts that are slow with the same host are on the same side.
Groups two_sides(const Flows& flows, const std::vector<std::uint32_t>& hosts) {
  const std::size_t opposite = hosts.back() + 1;
  Partition sides(2 * opposite);
  for (const Pair pair : flows.slow) {
    sides.union_set(std::size_t{pair.from}, pair.to + opposite);
    sides.union_set(std::size_t{pair.to}, pair.from + opposite);
  }
  const Groups groups = groups_in(sides, hosts);
  const std::size_t first = hosts.front();
  const bool opposed = groups.size() == 2 && sides.find_set(first + opposite) ==
                                                 sides.find_set(std::size_t{groups[1].front()});
  return opposed ? groups : Groups{};
}

// If there is no single trunk, hosts that stay fast with each other under load share a switch.
Groups fast_islands(const Flows& flows, const std::vector<std::uint32_t>& hosts) {
  // A fast pair may have hosts that were never slow, and so are not in `hosts`.
  std::uint32_t last = hosts.back();
  for (const Pair fast : flows.fast) last = std::max({last, fast.from, fast.to});
  Partition islands(last + 1);
  const auto root = [&](std::uint32_t host) { return islands.find_set(std::size_t{host}); };
  for (const Pair fast : flows.fast) {
    const std::set joined{root(fast.from), root(fast.to)};
    const auto crosses = [&](Pair slow) {
      return std::set{root(slow.from), root(slow.to)} == joined;
    };
    if (joined.size() == 2 && std::ranges::none_of(flows.slow, crosses))
      islands.union_set(std::size_t{fast.from}, std::size_t{fast.to});
  }
  const Groups groups = groups_in(islands, hosts);
  const bool whole = std::ranges::none_of(groups, [](const auto& each) { return each.size() < 2; });
  return whole && groups.size() > 1 ? groups : Groups{};
}

class LoadTest {
 public:
  LoadTest(Ledger& ledger, FaultFinder& finder, double healthy_mb_per_s, const CheckLimits& limits,
           const std::function<Pairing(Pairing)>& that_fit)
      : ledger_(ledger),
        finder_(finder),
        limits_(limits),
        that_fit_(that_fit),
        // Sending and receiving at once costs a little even where nothing is shared.
        slow_share_(std::max(0.5, 1 - 2 * limits.tolerance)),
        solo_mb_per_s_(healthy_mb_per_s) {}

  [[nodiscard]] std::vector<std::uint32_t> hosts() const {
    std::vector<std::uint32_t> healthy = ledger_.present_hosts();
    std::erase_if(healthy, [this](std::uint32_t host) { return finder_.blames(host); });
    return healthy;
  }

  Flows run(std::uint32_t number) {
    Pairing pairs = that_fit_(load_pairing(hosts(), number));
    std::erase_if(pairs, [this](Pair pair) {
      const PairFigures* entry = ledger_.find(pair);
      return pair.from == pair.to || finder_.explains(pair, results::kind::kSlow) ||
             (entry != nullptr && entry->unmeasured);
    });
    const std::vector<PairFigures> all = ledger_.measure_under_load(pairs);
    retest_slow_pairs(pairs, all);
    Flows flows;
    for (std::size_t i = 0; const PairFigures& figures : all) {
      const Pair pair = pairs[i++];
      if (figures.failure || finder_.explains(pair, results::kind::kSlow)) continue;
      if (!figures.mb_per_s) {
        flows.unmeasured.insert({pair.from, pair.to});
      } else if (*figures.mb_per_s >= slow_share_ * solo_mb_per_s_) {
        flows.fast.push_back(pair);
      } else if (rate_ceiling(figures) < slow_share_ * solo_mb_per_s_) {
        flows.slow.push_back(pair);
        flows.slow_figures.push_back(figures);
      } else if (*figures.mb_per_s < (1 - 2 * limits_.tolerance) * solo_mb_per_s_) {
        flows.short_of_cpu.insert(pair);
      }
    }
    return flows;
  }

  // Returns nothing unless some of the slow pairs are much faster alone.
  std::optional<Congestion> describe(const Flows& flows) {
    std::vector<PairFigures> alone;
    for (std::size_t i = 0; i < std::min(flows.slow.size(), kPairsTriedAlone); ++i) {
      if (!ledger_.has(flows.slow[i])) continue;
      const PairFigures figures = ledger_.retest(flows.slow[i], Traffic::Bulk);
      if (flows.slow_figures[i].mb_per_s < slow_share_ * figures.mb_per_s.value_or(0))
        alone.push_back(figures);
    }
    if (alone.empty()) return std::nullopt;
    std::set<std::uint32_t> affected;
    for (const Pair pair : flows.slow) affected.insert({pair.from, pair.to});
    Congestion congestion{.hosts = {affected.begin(), affected.end()}};
    congestion.groups = two_sides(flows, congestion.hosts);
    if (congestion.groups.empty()) congestion.groups = fast_islands(flows, congestion.hosts);
    const auto add = [&](const char* key, const auto& pairs, results::PairFigure figure) {
      if (const auto median = results::quantile_of(pairs, figure))
        congestion.evidence[key] = *median;
    };
    add("mb_per_s", flows.slow_figures, &PairFigures::mb_per_s);
    add("latency_us", flows.slow_figures, &PairFigures::latency_us);
    add("alone_mb_per_s", alone, &PairFigures::mb_per_s);
    add("median_latency_us", ledger_.record().pairs, &PairFigures::latency_us);
    add("xmit_wait", flows.slow_figures, &PairFigures::xmit_wait);
    congestion.evidence["oversubscription"] =
        congestion.evidence["alone_mb_per_s"] / congestion.evidence["mb_per_s"];
    return congestion;
  }

 private:
  // A host may have become slow since its rounds, especially if those were in an earlier run.
  void retest_slow_pairs(const Pairing& pairs, const std::vector<PairFigures>& loaded) {
    std::map<Pair, double> shortfalls;
    std::size_t retest_budget = kSlowPairsRetested;
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const bool resumed = ledger_.is_resumed(pairs[i]);
      const double least = (resumed ? 1 - limits_.tolerance : slow_share_) * solo_mb_per_s_;
      const double shortfall =
          least - (resumed ? loaded[i].mb_per_s.value_or(0) : rate_ceiling(loaded[i]));
      if (loaded[i].failure || shortfall <= 0 || !retested_.insert(pairs[i]).second) continue;
      if (ledger_.find(pairs[i]) == nullptr) ledger_.retest(pairs[i], Traffic::Bulk);
      shortfalls[pairs[i]] = shortfall;
      retest_budget += resumed ? 1 : 0;
    }
    if (shortfalls.empty()) return;
    Symptom symptom = slow_symptom(solo_mb_per_s_, limits_);
    symptom.suspicion = [&](Pair pair, const PairFigures&) {
      return shortfalls.contains(pair) ? shortfalls.at(pair) : 0;
    };
    finder_.investigate(symptom, retest_budget);
  }

  Ledger& ledger_;
  FaultFinder& finder_;
  const CheckLimits& limits_;
  const std::function<Pairing(Pairing)>& that_fit_;
  double slow_share_;
  double solo_mb_per_s_;
  std::set<Pair> retested_;
};

}  // namespace

LoadOutcome load_fabric(Ledger& ledger, FaultFinder& finder, double healthy_mb_per_s,
                        const CheckLimits& limits, const std::function<Pairing(Pairing)>& that_fit,
                        const std::function<void()>& stepped) {
  LoadTest load(ledger, finder, healthy_mb_per_s, limits, that_fit);
  LoadOutcome outcome;
  Flows congested;
  for (std::uint32_t number = 0; number < kLoadPairings; ++number) {
    Flows flows = load.run(number);
    for (int tries = 1; tries < kTriesShortOfCpu && flows.may_be_congested(); ++tries) {
      // A pair that was fast in any try is not congested.
      const Flows earlier = std::exchange(flows, load.run(number));
      std::erase_if(flows.short_of_cpu,
                    [&](Pair pair) { return !earlier.short_of_cpu.contains(pair); });
    }
    for (const Pair pair : flows.may_be_congested() ? flows.short_of_cpu : std::set<Pair>{})
      outcome.short_of_cpu.insert({pair.from, pair.to});
    outcome.unmeasured.merge(flows.unmeasured);
    if (flows.congested() && (congested.congested() || load.run(number).congested()))
      congested.add(flows);
    stepped();
  }
  if (!congested.congested() || load.hosts().size() < kFewestHostsForAMedian) return outcome;
  for (std::uint32_t more = 0; more < kFurtherPairings; ++more) {
    if (const Flows flows = load.run(kLoadPairings + more); flows.congested()) congested.add(flows);
  }
  if (auto congestion = load.describe(congested)) return {std::move(congestion)};
  return outcome;
}

}  // namespace psbench::bench
