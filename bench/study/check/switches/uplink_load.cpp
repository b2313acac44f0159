#include "psbench/bench/study/check/switches/uplink_load.h"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace psbench::bench {
namespace {

// Each try has other partners, so that one slow pair cannot make an uplink look full.
constexpr std::size_t kProofs = 2;
// A try that was short of CPU time gives too low a rate, so further ones follow it.
constexpr std::size_t kTriesAcrossAnUplink = 5;
constexpr std::size_t kFirstTurnWithFarPartners = 2;

const char* direction_of(Uplink uplink) {
  return uplink.egress ? results::direction::kOut : results::direction::kIn;
}

}  // namespace

// Returns what a flow on this path gets of the uplinks that may be full, once they carry
// `more` flows than they do.
double UplinkLoad::share_on(const std::vector<Uplink>& path, Flows& flows, double more) const {
  double share = healthy_;
  for (const Uplink uplink : path) {
    if (const auto load = loads_.find(uplink); load != loads_.end() && load->second.may_be_full)
      share = std::min(share, load->second.mb_per_s / (flows[uplink] + more));
  }
  return share;
}

// Each host gets the partner behind the other uplinks that have the most room, and the fewest.
// Later turns take the farthest partners instead, since the nearest may be behind a thin uplink.
Pairing UplinkLoad::pairs_across(Uplink uplink, std::size_t turn) const {
  std::vector<std::uint32_t> free = tree_.hosts_outside(uplink.of_switch);
  std::erase_if(free, [&](std::uint32_t host) {
    return (uplink.egress ? host_rates_.ingress : host_rates_.egress)[host] == 0;
  });
  Pairing pairs;
  Flows flows;
  std::vector<std::uint32_t> hosts = tree_.switches()[uplink.of_switch].hosts;
  std::ranges::rotate(hosts, hosts.begin() + static_cast<std::ptrdiff_t>(turn % hosts.size()));
  for (const std::uint32_t host : hosts) {
    if (free.empty() || (uplink.egress ? host_rates_.egress : host_rates_.ingress)[host] == 0)
      continue;
    const auto best = std::ranges::min_element(free, {}, [&](std::uint32_t partner) {
      const Pair pair = uplink.between(host, partner);
      const std::vector<Uplink> path = tree_.crossed_by(pair);
      double sharing = 0;
      for (const Uplink each : path) sharing += flows[each];
      return std::tuple(finder_.explains(pair, results::kind::kSlow), -share_on(path, flows, 1),
                        turn >= kFirstTurnWithFarPartners ? -std::ssize(path) : std::ssize(path),
                        sharing);
    });
    const Pair pair = uplink.between(host, *best);
    if (!ledger_.has(pair) || finder_.explains(pair, results::kind::kSlow)) continue;
    free.erase(best);
    pairs.push_back(pair);
    for (const Uplink each : tree_.crossed_by(pair)) ++flows[each];
  }
  return pairs;
}

UplinkLoad::Flows UplinkLoad::flows_of(const Pairing& pairs) const {
  Flows flows;
  for (const Pair pair : pairs) {
    for (const Uplink each : tree_.crossed_by(pair)) ++flows[each];
  }
  return flows;
}

double UplinkLoad::expected_of(const Pairing& pairs) const {
  Flows flows = flows_of(pairs);
  double expected = 0;
  // A host that was short of CPU time in its rounds may yet prove slow itself.
  for (const Pair pair : pairs)
    expected += std::min(rate_of_hosts(pair), share_on(tree_.crossed_by(pair), flows, 0));
  return expected;
}

UplinkLoad::Load UplinkLoad::send_across(Uplink uplink, std::size_t turn) {
  const Pairing pairs = pairs_across(uplink, turn);
  if (pairs.size() < 2) return {};
  const Flows flows = flows_of(pairs);
  // If all pairs also share an uplink of a lower tier, they would measure only that one.
  for (const auto& [other, count] : flows) {
    if (level_of(other) < level_of(uplink) && count == flows.at(uplink)) return {};
  }
  Load load{.expected = expected_of(pairs),
            .flows = static_cast<double>(pairs.size()),
            .last_pairs = pairs};
  double megabytes = 0;
  double seconds = 0;
  for (std::size_t i = 0; const results::PairFigures& figures : ledger_.measure_crossing(pairs)) {
    const Pair pair = pairs[i++];
    load.of_hosts += rate_of_hosts(pair);
    // A pair without a rate may have taken any share of the uplink, so that try proves nothing.
    load.ceiling += figures.mb_per_s ? rate_ceiling(figures) : HUGE_VAL;
    load.max_ceiling += figures.mb_per_s ? max_rate_ceiling(figures) : HUGE_VAL;
    if (figures.crashed)
      leave_out(figures.crashed == results::pair_end::kSender ? pair.from : pair.to);
    load.xmit_wait = std::max(load.xmit_wait, figures.xmit_wait.value_or(0));
    // The last pairs to finish have the uplink to themselves, so the rates must not simply be
    // added.
    megabytes += figures.mb_per_s.value_or(0) * figures.seconds.value_or(1);
    seconds = std::max(seconds, figures.seconds.value_or(1));
  }
  load.mb_per_s = megabytes / seconds;
  return load;
}

// Returns how many tries prove that the uplink is full, and lowers its ceiling to theirs. A try
// that another one has clearly beaten was held back by something else.
std::size_t UplinkLoad::count_proofs(const std::vector<Load>& tries, Load& best) const {
  const double least = 1 - limits_.tolerance;
  std::size_t proofs = 0;
  for (const Load& each : tries) {
    if (each.ceiling >= least * each.expected || each.ceiling < least * best.mb_per_s) continue;
    ++proofs;
    best.ceiling = std::max(best.mb_per_s, std::min(best.ceiling, each.ceiling));
  }
  return proofs;
}

void UplinkLoad::settle(Uplink uplink) {
  const double nearly = 1 - limits_.tolerance / 2;
  Load& load = loads_[uplink];
  std::vector<Load> tries;
  std::size_t proofs = 0;
  const auto may_have_stalled = [this](const Load& each) {
    return each.max_ceiling >= (1 - limits_.tolerance) * each.expected;
  };
  while (tries.size() < kTriesAcrossAnUplink &&
         (proofs < kProofs || load.mb_per_s < nearly * load.ceiling ||
          std::ranges::all_of(tries, may_have_stalled))) {
    const Load next = tries.emplace_back(send_across(uplink, tries.size() + 1));
    if (next.flows == 0) return;
    if (next.mb_per_s > load.mb_per_s) load = next;
    load.last_pairs = next.last_pairs;
    if (load.mb_per_s >= (1 - limits_.tolerance) * next.expected) {
      load.may_be_full = load.mb_per_s < nearly * next.expected;
      return;
    }
    proofs = count_proofs(tries, load);
  }
  const std::vector<std::uint32_t>& hosts = tree_.switches()[uplink.of_switch].hosts;
  load.may_be_full = true;
  // With more CPU time, its ratio might have been one that the user allows.
  const bool may_be_allowed = !limits_.allows(ratio_of(uplink)) &&
                              limits_.allows(ratio_of(uplink) * load.mb_per_s / load.ceiling);
  if (proofs < kProofs || may_be_allowed) return unjudged_.insert(hosts.begin(), hosts.end());
  load.full = true;
  const Pairing pairs = pairs_across(uplink, 0);
  if (load.mb_per_s >= healthy_ || pairs.empty()) return;
  const double alone = ledger_.retest(pairs.front(), Traffic::Bulk).mb_per_s.value_or(0);
  load.mb_per_s = std::max(load.mb_per_s, alone);
}

// An uplink only seems full if others on its pairs' paths are, which may not have been known when
// it was settled.
void UplinkLoad::reconsider(Uplink uplink) {
  Load& load = loads_.at(uplink);
  if (load.full) {
    load.full = load.may_be_full = false;
    const bool stands = level_of(uplink) == 0 &&
                        load.mb_per_s < (1 - limits_.tolerance) * expected_of(load.last_pairs);
    load.full = load.may_be_full = stands;
    if (!stands) settle(uplink);
  }
  // One that others held back may carry no more than it has shown, so it can explain the next tier.
  if (load.mb_per_s < (1 - limits_.tolerance / 2) * load.of_hosts) load.may_be_full = true;
}

void UplinkLoad::measure(const HealthyRate& rates) {
  if (healthy_ > 0 || tree_.switches().empty()) return;
  healthy_ = rates.estimate();
  if (healthy_ == 0) return;
  host_rates_ = rates.rates_of_healthy_hosts();
  for (std::uint32_t host = 0; host < ledger_.hosts().size(); ++host) {
    if (!ledger_.has(host) || finder_.blames(host)) leave_out(host);
  }
  std::vector<std::pair<double, Uplink>> suspects;
  for (std::size_t i = 0; i < tree_.switches().size(); ++i) {
    for (const Uplink uplink : {Uplink{i, true}, Uplink{i, false}}) {
      const Load load = send_across(uplink, 0);
      if (load.flows == 0) continue;
      loads_[uplink] = load;
      const double share = load.mb_per_s / load.expected;
      if (share < 1 - limits_.tolerance / 2) suspects.emplace_back(share, uplink);
    }
  }
  // A thin uplink holds back those that were measured through it, so the thinnest is settled first.
  std::ranges::sort(suspects);
  for (const auto& [share, uplink] : suspects) settle(uplink);
  for (const auto& [uplink, load] : loads_) reconsider(uplink);
  record_loads();
}

void UplinkLoad::record_loads() {
  for (const auto& [uplink, load] : loads_) {
    // If it cannot carry even one pair, the pairs that cross it are slow through no fault of
    // theirs. That is noted last, since the other uplinks may have to be measured through it.
    if (load.full && load.mb_per_s < (1 - limits_.tolerance / 2) * healthy_)
      finder_.note_slow_uplink(uplink);
    const Switch& of = tree_.switches()[uplink.of_switch];
    ledger_.add_uplink({of.name, direction_of(uplink), static_cast<std::uint32_t>(of.hosts.size()),
                        load.mb_per_s, load.full ? std::optional(ratio_of(uplink)) : std::nullopt});
  }
}

Pairing UplinkLoad::take_what_fits(Pairing& pairs, bool disjoint) const {
  Pairing taken;
  Flows flows;
  std::set<std::uint32_t> busy;
  std::erase_if(pairs, [&](Pair pair) {
    if (disjoint && (busy.contains(pair.from) || busy.contains(pair.to))) return false;
    const std::vector<Uplink> path = tree_.crossed_by(pair);
    const auto has_no_room = [&](Uplink each) {
      return flows[each] > 0 && share_on({each}, flows, 1) < (1 - limits_.tolerance / 2) * healthy_;
    };
    if (std::ranges::any_of(path, has_no_room)) return false;
    for (const Uplink each : path) ++flows[each];
    busy.insert({pair.from, pair.to});
    taken.push_back(pair);
    return true;
  });
  return taken;
}

void UplinkLoad::retest_suspects(const Symptom& slow) {
  const auto may_be_full = [this](Uplink each) {
    return loads_.contains(each) && loads_.at(each).may_be_full;
  };
  Pairing suspects;
  for (const Pair pair : ledger_.pairs()) {
    // A slow host's pairs are left to the search for that host.
    if (finder_.is_open(pair, slow) && std::ranges::any_of(tree_.crossed_by(pair), may_be_full) &&
        rate_of_hosts(pair) > 0)
      suspects.push_back(pair);
  }
  while (!suspects.empty()) ledger_.retest(take_what_fits(suspects, true), Traffic::Bulk);
}

double UplinkLoad::ratio_of(Uplink uplink) const {
  const Switch& of = tree_.switches()[uplink.of_switch];
  const std::size_t hosts =
      std::max(of.hosts.size(), of.opposite ? tree_.hosts_outside(uplink.of_switch).size() : 0);
  return static_cast<double>(hosts) * healthy_ / loads_.at(uplink).mb_per_s;
}

// It is thin if half of the others at its level carry more, both in all and for each host.
bool UplinkLoad::is_thin(Uplink uplink) const {
  std::size_t others = 0;
  std::size_t better = 0;
  for (const auto& [other, load] : loads_) {
    if (other == uplink || other.egress != uplink.egress || level_of(other) != level_of(uplink))
      continue;
    const double margin = 1 - limits_.tolerance * (load.full ? 2 : 1);
    ++others;
    if (loads_.at(uplink).mb_per_s < margin * load.mb_per_s &&
        (!load.full || ratio_of(other) < margin * ratio_of(uplink)))
      ++better;
  }
  return better > 0 && 2 * better >= others;
}

Congestion UplinkLoad::describe(const std::vector<Uplink>& full) const {
  std::vector<Uplink> by_ratio = full;
  std::ranges::sort(by_ratio, {}, [this](Uplink each) { return ratio_of(each); });
  const Load& worst = loads_.at(by_ratio.back());
  Congestion found{.uplinks = full,
                   .evidence = {{"oversubscription", ratio_of(by_ratio.back())},
                                {"uplink_mb_per_s", worst.mb_per_s},
                                {"mb_per_s", worst.mb_per_s / worst.flows},
                                {"healthy_mb_per_s", healthy_}}};
  if (worst.xmit_wait > 0) found.evidence["xmit_wait"] = worst.xmit_wait;
  return found;
}

std::vector<Congestion> UplinkLoad::findings() const {
  std::map<std::size_t, std::vector<Uplink>> thin;
  std::vector<Uplink> others;
  for (const auto& [uplink, load] : loads_) {
    if (load.full) (is_thin(uplink) ? thin[uplink.of_switch] : others).push_back(uplink);
  }
  std::vector<Congestion> found;
  for (const auto& [of_switch, uplinks] : thin)
    found.emplace_back(describe(uplinks)).evidence["thin"] = 1;
  if (!others.empty()) found.push_back(describe(others));
  return found;
}

}  // namespace psbench::bench
