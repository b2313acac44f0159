#include "psbench/bench/study/check/switches/uplink_trial.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace psbench::bench {
namespace {

constexpr std::size_t kPairsTriedAcross = 4;
constexpr std::size_t kFewestPairsToBlameAnUplink = 2;
// One neighbour may be faulty itself. With more tries, an intermittent fault could pass by chance.
constexpr std::size_t kNeighboursTried = 2;
constexpr int kMostSamples = 3;

}  // namespace

// Any one leaf may be at fault itself, so the pairs are spread over the leaves at both ends. They
// lead to the nearest leaves first.
Pairing UplinkTrial::sample_across(Uplink uplink, const std::set<std::uint32_t>& without) const {
  std::vector<std::uint32_t> free = tree_.hosts_outside(uplink.of_switch);
  std::vector<std::uint32_t> below = tree_.switches()[uplink.of_switch].hosts;
  for (auto* hosts : {&free, &below})
    std::erase_if(*hosts, [&](std::uint32_t host) { return without.contains(host); });
  std::map<std::optional<std::size_t>, int> leaf_uses;
  std::map<std::uint32_t, int> host_uses;
  Pairing pairs;
  while (!free.empty() && !below.empty() && pairs.size() < kPairsTriedAcross) {
    const std::uint32_t host = std::ranges::min(below, {}, [&](std::uint32_t each) {
      return std::pair(leaf_uses[tree_.leaf_of(each)], host_uses[each]);
    });
    const auto best = std::ranges::min_element(free, {}, [&](std::uint32_t partner) {
      const Pair pair = uplink.between(host, partner);
      return std::tuple(!can_try(pair), leaf_uses[tree_.leaf_of(partner)],
                        tree_.crossed_by(pair).size());
    });
    if (!can_try(uplink.between(host, *best))) {
      std::erase(below, host);
      continue;
    }
    pairs.push_back(uplink.between(host, *best));
    ++host_uses[host];
    for (const std::uint32_t end : {host, *best}) ++leaf_uses[tree_.leaf_of(end)];
    free.erase(best);
  }
  // One host alone cannot tell its own fault from the uplink's.
  return below.size() < kFewestPairsToBlameAnUplink ? Pairing{} : pairs;
}

bool UplinkTrial::is_good_within_its_leaf(std::uint32_t host, bool sends) const {
  std::size_t tries = 0;
  for (const std::uint32_t partner : ledger_.present_hosts()) {
    const Pair pair = sends ? Pair{host, partner} : Pair{partner, host};
    if (partner == host || !tree_.share_a_leaf(pair) || !can_try(pair)) continue;
    if (judge_(pair).good()) return true;
    if (++tries == kNeighboursTried) break;
  }
  return false;
}

// Tries pairs between the other switches of its level. If there are none, the suspect is all there
// is.
bool UplinkTrial::rest_of_fabric_is_bad(Uplink suspect) const {
  const std::vector<Switch>& all = tree_.switches();
  bool tried = false;
  for (std::size_t other = 0; other < all.size(); ++other) {
    if (other == suspect.of_switch || all[other].level != all[suspect.of_switch].level) continue;
    for (const Pair pair : sample_across({other, !suspect.egress})) {
      if (tree_.crosses(pair, suspect)) continue;
      if (judge_(pair).good()) return false;
      tried = true;
    }
  }
  return tried;
}

// A pair with a faulty host, or with no clear verdict, says nothing of the uplink, and may have
// been the only one that would clear it. So the next sample leaves those hosts out.
bool UplinkTrial::is_bad_for_sound_hosts(Uplink suspect) const {
  std::set<std::uint32_t> left_out;
  std::size_t most_bad = 0;
  for (int sample = 0; sample < kMostSamples; ++sample) {
    Pairing pairs = sample_across(suspect, left_out);
    // A host that may be down comes last, since a pair with it may only cost a timeout.
    std::ranges::sort(pairs, {}, [this](Pair pair) {
      return std::pair(ledger_.may_be_down(pair.from) || ledger_.may_be_down(pair.to), pair);
    });
    if (std::ranges::any_of(pairs, [this](Pair pair) { return judge_(pair).good(); })) return false;
    const std::size_t known = left_out.size();
    std::size_t bad = 0;
    for (const Pair pair : pairs) {
      if (!is_good_within_its_leaf(pair.from, true)) {
        left_out.insert(pair.from);
      } else if (!is_good_within_its_leaf(pair.to, false)) {
        left_out.insert(pair.to);
      } else if (judge_(pair).bad()) {
        ++bad;
      } else {
        left_out.insert({pair.from, pair.to});
      }
    }
    most_bad = std::max(most_bad, bad);
    if (left_out.size() == known) break;
  }
  return most_bad >= kFewestPairsToBlameAnUplink;
}

std::vector<Uplink> UplinkTrial::uplinks_at_fault(Uplink suspect) const {
  if (!is_bad_for_sound_hosts(suspect)) return {};
  if (!rest_of_fabric_is_bad(suspect)) return {suspect};
  std::vector<Uplink> all;
  for (std::size_t i = 0; i < tree_.switches().size(); ++i) {
    if (tree_.switches()[i].level == tree_.switches()[suspect.of_switch].level)
      all.insert(all.end(), {{i, true}, {i, false}});
  }
  return all;
}

}  // namespace psbench::bench
