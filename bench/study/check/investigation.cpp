// Finds by retests the host, uplink or pair that is behind a symptom.
#include <algorithm>
#include <tuple>

#include "psbench/bench/study/check/blame.h"
#include "psbench/bench/study/check/switches/uplink_trial.h"

namespace psbench::bench {
namespace {

namespace kind = results::kind;

// A healthy host may be in two bad pairs, so it takes three partners to blame it.
constexpr std::size_t kPartnersToBlame = 3;
// In a fleet with no third partner, two are enough if the host works with none.
constexpr std::size_t kFewestPartnersToBlame = 2;
constexpr std::size_t kMostPartnersTried = 8;

}  // namespace

// The investigation of one symptom. A host's egress or ingress is blamed only on fresh
// measurements: it must be bad with several partners, each of which is good with a third host.
class FaultFinder::Investigation {
 public:
  Investigation(FaultFinder& finder, const Symptom& symptom)
      : finder_(finder), ledger_(finder.ledger_), symptom_(symptom) {}

  void run(std::size_t retest_budget) {
    const std::vector<Pair> suspects = list_suspects();
    if (suspects.empty() || blame_every_pair(suspects)) return;
    std::size_t spent = 0;
    for (const Pair pair : suspects) {
      if (!finder_.is_open(pair, symptom_)) continue;
      if (spent == retest_budget) break;
      if (!locate(pair)) ++spent;
    }
    try_uplinks_again();
    if (symptom_.kind != kind::kUnreachable) merge_pair_faults();
  }

 private:
  struct Tally {
    double suspect = 0;
    double good = 0;

    // A side without any measurement ranks between the good and the bad.
    [[nodiscard]] double bad_share() const { return (suspect + 0.5) / (suspect + good + 1); }
  };

  std::vector<Pair> list_suspects() {
    std::vector<std::tuple<double, double, Pair>> ranked;
    for (std::size_t i = 0; const Pair pair : ledger_.pairs()) {
      const results::PairFigures& entry = ledger_.record().pairs[i++];
      const double suspicion = symptom_.suspicion(pair, entry);
      if (suspicion > 0 && finder_.is_open(pair, symptom_)) ranked.emplace_back(0, suspicion, pair);
      if (suspicion <= 0 && entry.failure) continue;
      any_good_ = any_good_ || suspicion <= 0;
      ++(suspicion > 0 ? egress_[pair.from].suspect : egress_[pair.from].good);
      ++(suspicion > 0 ? ingress_[pair.to].suspect : ingress_[pair.to].good);
    }
    // Look for faulty hosts before single pairs, because the retest budget may run out.
    for (auto& [share, suspicion, pair] : ranked)
      share = std::max(bad_share({pair.from, true}), bad_share({pair.to, false}));
    std::sort(ranked.rbegin(), ranked.rend());
    std::vector<Pair> suspects;
    for (const auto& each : ranked) suspects.push_back(std::get<Pair>(each));
    return suspects;
  }

  [[nodiscard]] double bad_share(HostSide side) const {
    return (side.egress ? egress_ : ingress_)[side.host].bad_share();
  }

  const PairVerdict& retest(Pair pair) {
    std::vector<results::PairFigures> retests;
    PairVerdict verdict;
    while (verdict.is == PairVerdict::Is::Unclear && retests.size() < symptom_.most_retests &&
           ledger_.has(pair)) {
      retests.push_back(ledger_.retest(pair, symptom_.traffic));
      if (ledger_.has(pair)) verdict = symptom_.judge(retests);
      if (retests.back().failure || retests.back().unmeasured) break;
    }
    if (verdict.good() && symptom_.stays_suspect) finder_.cleared_[symptom_.traffic].insert(pair);
    if (verdict.good()) proven_.insert({{pair.from, true}, {pair.to, false}});
    return verdicts_[pair] = verdict;
  }

  const PairVerdict& verdict_on(Pair pair) {
    if (const auto known = verdicts_.find(pair); known != verdicts_.end()) return known->second;
    for (const Pair way : {pair, symptom_.has_direction ? pair : pair.reversed()}) {
      const results::PairFigures* entry = ledger_.find(way);
      if (symptom_.is_failure && entry != nullptr && symptom_.suspicion(way, *entry) > 0)
        return verdicts_[pair] = {PairVerdict::Is::Bad, {}, entry->failure};
    }
    return retest(pair);
  }

  // A figure must be bad again after the partners have proven good, or the problem was transient.
  std::optional<Fault> confirm(Pair pair) {
    const PairVerdict& verdict = symptom_.is_failure ? verdict_on(pair) : retest(pair);
    if (!verdict.bad() || !ledger_.has(pair)) return std::nullopt;
    return Fault{.kind = symptom_.kind,
                 .from = pair.from,
                 .to = pair.to,
                 .both_ways = !symptom_.has_direction,
                 .evidence = verdict.evidence,
                 .reason = verdict.reason,
                 .provisional = symptom_.kind == kind::kUnreachable,
                 .example = pair};
  }

  bool blame_every_pair(const std::vector<Pair>& suspects) {
    if (any_good_ || suspects.size() <= 2) return false;
    const std::size_t samples = std::min(suspects.size(), kMostPartnersTried);
    for (std::size_t i = samples; i-- > 0;) {
      if (!verdict_on(suspects[i * suspects.size() / samples]).bad()) return false;
    }
    std::optional<Fault> fault = confirm(suspects.front());
    if (!fault) return false;
    fault->from = fault->to = std::nullopt;
    finder_.faults_.push_back(*fault);
    return true;
  }

  // Returns whether a host or an uplink is to blame.
  bool locate(Pair pair) {
    if (!verdict_on(pair).bad()) return false;
    if (is_an_uplinks_fault(pair)) return true;
    HostSide first{pair.from, true};
    HostSide second{pair.to, false};
    if (bad_share(second) > bad_share(first)) std::swap(first, second);
    if (try_side(first, second.host) || try_side(second, first.host)) return true;
    if (const auto fault = confirm(pair)) finder_.faults_.push_back(*fault);
    return false;
  }

  // The partners to retest the side with, the most promising first. Those that may be down come
  // late: a healthy host that stalled with several of them in a row would seem to be down too.
  // A few on its own leaf come early, since no uplink can be at fault there. The rest of that leaf
  // comes last, since all of its ports may be at fault.
  [[nodiscard]] std::vector<std::uint32_t> partners_for(HostSide side, std::uint32_t except) const {
    std::vector<std::tuple<bool, bool, bool, bool, double, std::uint32_t>> ranked;
    for (const std::uint32_t host : ledger_.present_hosts()) {
      const Pair pair = side.with(host);
      if (host == side.host || host == except || finder_.explains(pair, symptom_.kind)) continue;
      const results::PairFigures* entry = ledger_.find(pair);
      ranked.emplace_back(entry != nullptr && symptom_.suspicion(pair, *entry) > 0,
                          ledger_.may_be_down(host), !finder_.tree_.crossed_by(pair).empty(),
                          !proven_.contains(side.facing(host)), bad_share(side.facing(host)), host);
    }
    std::sort(ranked.begin(), ranked.end());
    std::vector<std::uint32_t> partners;
    std::vector<std::uint32_t> rest_of_leaf;
    std::size_t on_leaf = 0;
    for (const auto& each : ranked) {
      const auto host = std::get<std::uint32_t>(each);
      const bool is_spare =
          finder_.tree_.share_a_leaf(side.with(host)) && ++on_leaf > kPartnersToBlame;
      (is_spare ? rest_of_leaf : partners).push_back(host);
    }
    partners.insert(partners.end(), rest_of_leaf.begin(), rest_of_leaf.end());
    return partners;
  }

  // Whether the side is good with any host but the accused one.
  bool proves_good(HostSide side, std::uint32_t accused) {
    if (proven_.contains(side)) return true;
    std::vector<std::uint32_t> partners = partners_for(side, accused);
    partners.resize(std::min(partners.size(), kPartnersToBlame + 1));
    return std::ranges::any_of(
        partners, [&](std::uint32_t partner) { return verdict_on(side.with(partner)).good(); });
  }

  // A bad pair counts against the accused only if neither its partner nor an uplink is at fault.
  void keep_good_partners(HostSide accused, std::vector<std::uint32_t>& partners) {
    std::erase_if(partners, [&](std::uint32_t partner) {
      return !proves_good(accused.facing(partner), accused.host) ||
             is_an_uplinks_fault(accused.with(partner));
    });
  }

  // Retests a partner that has just failed, since it may be in an outage of its own. That must be
  // seen before the outage ends, or the failure would count against the accused host.
  void retest_partner_now(HostSide side, std::uint32_t accused) {
    std::vector<std::uint32_t> partners = partners_for(side, accused);
    partners.resize(std::min(partners.size(), kPartnersToBlame));
    for (const std::uint32_t partner : partners) {
      if (retest(side.with(partner)).good()) return;
    }
  }

  std::vector<std::uint32_t> partners_after_a_failure(HostSide side, std::uint32_t first_partner) {
    // If the partner works with a third host right now, a short outage was not the partner's.
    const HostSide other = side.facing(first_partner);
    const std::vector<std::uint32_t> third = partners_for(other, side.host);
    if (!proven_.contains(other) && !third.empty()) verdict_on(other.with(third.front()));
    // A known failure costs no further timeout, so those partners come first.
    std::vector<std::uint32_t> partners;
    std::vector<std::uint32_t> untried;
    for (const std::uint32_t partner : partners_for(side, first_partner)) {
      const Pair pair = side.with(partner);
      (verdicts_.contains(pair) || ledger_.has_stalled(pair) ? partners : untried)
          .push_back(partner);
    }
    partners.insert(partners.end(), untried.begin(), untried.end());
    return partners;
  }

  bool try_side(HostSide side, std::uint32_t first_partner) {
    if (proven_.contains(side)) return false;
    std::vector<std::uint32_t> bad_with{first_partner};
    std::vector<std::uint32_t> partners = symptom_.kind == kind::kUnreachable
                                              ? partners_after_a_failure(side, first_partner)
                                              : partners_for(side, first_partner);
    bool bad_with_all = partners.size() <= kMostPartnersTried;
    partners.resize(std::min(partners.size(), kMostPartnersTried));
    for (const std::uint32_t partner : partners) {
      const PairVerdict verdict = verdict_on(side.with(partner));
      if (verdict.good() && symptom_.kind == kind::kUnreachable) {
        for (std::size_t i = 1; i < bad_with.size(); ++i)
          retest_partner_now(side.facing(bad_with[i]), side.host);
      }
      if (verdict.good()) return false;
      bad_with_all = bad_with_all && verdict.bad();
      if (verdict.bad()) bad_with.push_back(partner);
      if (bad_with.size() < kPartnersToBlame) continue;
      keep_good_partners(side, bad_with);
      if (bad_with.size() >= kPartnersToBlame) return blame_side(side, bad_with.back());
    }
    if (!bad_with_all) return false;
    keep_good_partners(side, bad_with);
    return bad_with.size() >= kFewestPartnersToBlame && blame_side(side, bad_with.back());
  }

  bool blame_side(HostSide side, std::uint32_t partner) {
    std::optional<Fault> fault = confirm(side.with(partner));
    if (!fault) return false;
    (side.egress ? fault->to : fault->from).reset();
    replace_pair_faults_by(*fault);
    return true;
  }

  void replace_pair_faults_by(const Fault& fault) {
    std::erase_if(finder_.faults_, [&](const Fault& old) {
      return is_pair_fault(old) && fault.shows_in(old.example, finder_.tree_);
    });
    finder_.faults_.push_back(fault);
  }

  // Tries each uplink on the pair's path that has not yet been tried.
  bool is_an_uplinks_fault(Pair pair) {
    const auto explains_it = [&](const Fault& fault) {
      return fault.kind == symptom_.kind && !fault.uplinks.empty() &&
             fault.shows_in(pair, finder_.tree_);
    };
    return std::ranges::any_of(finder_.faults_, explains_it) ||
           std::ranges::any_of(finder_.tree_.crossed_by(pair), [&](Uplink each) {
             return tried_uplinks_.insert(each).second && try_uplink(each, pair);
           });
  }

  bool try_uplink(Uplink uplink, Pair pair) {
    const UplinkTrial trial(
        ledger_, finder_.tree_, [this](Pair each) { return verdict_on(each); },
        [this](Pair each) { return finder_.explains(each, symptom_.kind); });
    const std::vector<Uplink> at_fault = trial.uplinks_at_fault(uplink);
    std::optional<Fault> fault = at_fault.empty() ? std::nullopt : confirm(pair);
    if (!fault) return false;
    fault->from = fault->to = std::nullopt;
    fault->uplinks = at_fault;
    replace_pair_faults_by(*fault);
    return true;
  }

  [[nodiscard]] bool is_pair_fault(const Fault& fault) const {
    return fault.kind == symptom_.kind && fault.from && fault.to;
  }

  // If an intermittent fault spared one pair in the uplink's trial, many bad pairs now cross it.
  void try_uplinks_again() {
    std::map<Uplink, Pairing> crossing;
    for (const Fault& fault : finder_.faults_) {
      if (!is_pair_fault(fault)) continue;
      for (const Uplink each : finder_.tree_.crossed_by(fault.example))
        crossing[each].push_back(fault.example);
    }
    for (const auto& [uplink, pairs] : crossing) {
      if (pairs.size() < kPartnersToBlame) continue;
      std::erase_if(verdicts_, [this, suspect = uplink](const auto& each) {
        return each.second.good() && finder_.tree_.crosses(each.first, suspect);
      });
      // A pair with a fault of its own would be left out of the trial.
      const std::vector<Fault> before = finder_.faults_;
      std::erase_if(finder_.faults_, [this, suspect = uplink](const Fault& old) {
        return is_pair_fault(old) && finder_.tree_.crosses(old.example, suspect);
      });
      if (!try_uplink(uplink, pairs.front())) finder_.faults_ = before;
    }
  }

  [[nodiscard]] std::map<HostSide, std::vector<std::uint32_t>> bad_partners_by_side() const {
    std::map<HostSide, std::vector<std::uint32_t>> partners;
    for (const Fault& fault : finder_.faults_) {
      if (fault.kind != symptom_.kind || !fault.from || !fault.to) continue;
      partners[{*fault.from, true}].push_back(*fault.to);
      partners[{*fault.to, false}].push_back(*fault.from);
    }
    return partners;
  }

  // Three bad pairs with the same sender blame its egress, even if some partner got through.
  // Partners with as many bad pairs do not count: between two racks, neither end is at fault.
  void merge_pair_faults() {
    for (const auto& [side, unused] : bad_partners_by_side()) {
      if (unused.size() < kPartnersToBlame) continue;
      auto now = bad_partners_by_side();
      std::vector<std::uint32_t> partners = now[side];
      std::erase_if(partners, [&, accused = side](std::uint32_t partner) {
        return now[accused.facing(partner)].size() >= kPartnersToBlame;
      });
      if (partners.size() < kPartnersToBlame) continue;
      keep_good_partners(side, partners);
      if (partners.size() >= kPartnersToBlame) blame_side(side, partners.back());
    }
  }

  FaultFinder& finder_;
  Ledger& ledger_;
  const Symptom& symptom_;
  std::vector<Tally> egress_ = std::vector<Tally>(ledger_.hosts().size());
  std::vector<Tally> ingress_ = egress_;
  bool any_good_ = false;
  std::map<Pair, PairVerdict> verdicts_;
  std::set<HostSide> proven_;  // The sides that were good in a retest.
  std::set<Uplink> tried_uplinks_;
};

void FaultFinder::investigate(const Symptom& symptom, std::size_t retest_budget) {
  Investigation(*this, symptom).run(retest_budget);
}

}  // namespace psbench::bench
