#include "psbench/bench/study/check/congestion.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>

#include "psbench/results/analysis/fleet.h"

namespace psbench::bench {
namespace {

using results::PairFigures;
using Groups = std::vector<std::vector<std::uint32_t>>;
using Partition = boost::disjoint_sets_with_storage<>;

// To tell the groups apart, once congestion has shown.
constexpr std::uint32_t kFurtherPairings = 6;
constexpr std::size_t kPairsTriedAlone = 3;

// One pairing's pairs, or several pairings'.
struct Flows {
  std::vector<Pair> slow;
  std::vector<Pair> fast;
  std::vector<PairFigures> slow_figures;
  bool short_of_cpu = false;

  // It takes two to share a link.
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

// Otherwise, hosts that stay fast with each other while others are slow share a switch.
Groups fast_islands(const Flows& flows, const std::vector<std::uint32_t>& hosts) {
  Partition islands(hosts.back() + 1);
  const auto root = [&](std::uint32_t host) { return islands.find_set(std::size_t{host}); };
  for (const Pair fast : flows.fast) {
    const std::set joined{root(fast.from), root(fast.to)};
    const auto crosses = [&](Pair slow) {
      return std::set{root(slow.from), root(slow.to)} == joined;
    };
    if (joined.size() == 2 && std::none_of(flows.slow.begin(), flows.slow.end(), crosses))
      islands.union_set(std::size_t{fast.from}, std::size_t{fast.to});
  }
  const Groups groups = groups_in(islands, hosts);
  const bool whole =
      std::none_of(groups.begin(), groups.end(), [](const auto& each) { return each.size() < 2; });
  return whole && groups.size() > 1 ? groups : Groups{};
}

class Load {
 public:
  Load(Ledger& ledger, const Blame& blame, const CheckLimits& limits)
      : ledger_(ledger),
        blame_(blame),
        // Sending and receiving at once costs a little even where nothing is shared.
        slow_share_(std::max(0.5, 1 - 2 * limits.tolerance)),
        // In the rounds, half of the pairs may have shared the trunk already.
        alone_(
            results::quantile_of(ledger.record().pairs, &PairFigures::mb_per_s, 0.75).value_or(0)) {
  }

  [[nodiscard]] std::vector<std::uint32_t> hosts() const {
    std::vector<std::uint32_t> healthy = ledger_.present_hosts();
    std::erase_if(healthy, [this](std::uint32_t host) { return blame_.blames(host); });
    return healthy;
  }

  Flows run(std::uint32_t number) {
    Pairing pairs = load_pairing(hosts(), number);
    std::erase_if(pairs, [this](Pair pair) {
      return pair.from == pair.to || blame_.explains(pair, results::kind::kSlow);
    });
    Flows flows;
    for (std::size_t i = 0; const PairFigures& figures : ledger_.measure_under_load(pairs)) {
      const Pair pair = pairs[i++];
      if (!figures.mb_per_s) continue;
      if (*figures.mb_per_s >= slow_share_ * alone_) {
        flows.fast.push_back(pair);
      } else if (figures.short_of_cpu) {
        flows.short_of_cpu = true;
      } else {
        flows.slow.push_back(pair);
        flows.slow_figures.push_back(figures);
      }
    }
    return flows;
  }

  // Nothing unless some of the slow pairs are much faster alone.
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
    return congestion;
  }

 private:
  Ledger& ledger_;
  const Blame& blame_;
  double slow_share_;
  double alone_;
};

}  // namespace

LoadOutcome load_fabric(Ledger& ledger, const Blame& blame, const CheckLimits& limits,
                        const std::function<void()>& stepped) {
  Load load(ledger, blame, limits);
  LoadOutcome outcome;
  Flows congested;
  for (std::uint32_t number = 0; number < kLoadPairings; ++number) {
    const Flows flows = load.run(number);
    outcome.short_of_cpu = outcome.short_of_cpu || flows.short_of_cpu;
    if (flows.congested() && (congested.congested() || load.run(number).congested()))
      congested.add(flows);
    stepped();
  }
  if (!congested.congested() || load.hosts().size() < kFewestHostsForAMedian) return outcome;
  for (std::uint32_t more = 0; more < kFurtherPairings; ++more) {
    if (const Flows flows = load.run(kLoadPairings + more); flows.congested()) congested.add(flows);
  }
  return {load.describe(congested)};
}

}  // namespace psbench::bench
