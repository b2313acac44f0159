#include "psbench/bench/study/check/blame.h"

#include <algorithm>
#include <tuple>

namespace psbench::bench {
namespace {

namespace kind = results::kind;

// So many bad pairs on one way are that way's fault, even if some partner got through.
constexpr std::ptrdiff_t kPairsThatBlameAWay = 3;

Pair with_partner(Pair pair, bool sender, std::uint32_t partner) {
  return sender ? Pair{pair.from, partner} : Pair{partner, pair.to};
}

}  // namespace

bool Blame::explains(Pair pair, const std::string& symptom) const {
  const bool is_failure = symptom == kind::kUnreachable || symptom == kind::kCorrupt;
  return std::any_of(faults_.begin(), faults_.end(), [&](const Fault& fault) {
    if (is_failure && fault.kind != kind::kUnreachable && fault.kind != kind::kCorrupt)
      return false;
    // Lost acknowledgements slow the other direction too, and a round trip takes both.
    const bool back_too = fault.both_ways || symptom == kind::kLatency ||
                          (symptom == kind::kSlow && fault.kind == kind::kLossy);
    return fault.lies_on(pair) || (back_too && fault.lies_on(pair.reversed()));
  });
}

bool Blame::blames(std::uint32_t host) const {
  return std::any_of(faults_.begin(), faults_.end(), [&](const Fault& fault) {
    return (fault.from == host && !fault.to) || (fault.to == host && !fault.from);
  });
}

std::size_t Blame::investigate(const Symptom& symptom) {
  std::size_t cleared_in_a_row = 0;
  std::size_t left_alone = 0;
  for (const Pair pair : list_suspects(symptom)) {
    if (!ledger_.has(pair) || explains(pair, symptom.kind)) continue;
    if (cleared_in_a_row >= symptom.patience) {
      ++left_alone;
    } else if (const auto fault = confirm(pair, symptom, symptom.retests)) {
      cleared_in_a_row = 0;
      locate(*fault, pair, symptom);
    } else {
      ++cleared_in_a_row;
    }
  }
  return left_alone;
}

std::vector<Pair> Blame::list_suspects(const Symptom& symptom) {
  ways_out_.assign(ledger_.hosts().size(), {});
  ways_in_.assign(ledger_.hosts().size(), {});
  std::vector<std::tuple<bool, double, Pair>> ranked;
  for (std::size_t i = 0; const Pair pair : ledger_.pairs()) {
    const results::PairFigures& entry = ledger_.record().pairs[i++];
    const double suspicion = symptom.suspicion(pair, entry);
    if (suspicion > 0) ranked.emplace_back(false, suspicion, pair);
    if (suspicion <= 0 && entry.failure) continue;
    for (Tally* tally : {&ways_out_[pair.from], &ways_in_[pair.to]})
      ++(suspicion > 0 ? tally->suspect : tally->good);
  }
  // Many pairs may have been slow only for sharing a trunk. A way without a good pair comes first.
  for (auto& [whole_way, suspicion, pair] : ranked) {
    whole_way = symptom.kind == kind::kSlow &&
                (ways_out_[pair.from].good == 0 || ways_in_[pair.to].good == 0);
  }
  std::sort(ranked.rbegin(), ranked.rend());
  std::vector<Pair> suspects;
  for (const auto& each : ranked) suspects.push_back(std::get<Pair>(each));
  return suspects;
}

std::optional<Fault> Blame::confirm(Pair pair, const Symptom& symptom, int retests) {
  Fault fault{symptom.kind, pair.from, pair.to, !symptom.has_direction};
  if (retests == 0) fault.reason = ledger_.find(pair)->failure;
  for (int i = 0; i < retests; ++i) {
    const results::PairFigures figures = ledger_.retest(pair, symptom.traffic);
    const auto evidence = symptom.evidence_in(figures);
    if (!evidence || !ledger_.has(pair)) return std::nullopt;
    fault.evidence = *evidence;
    fault.reason = figures.failure;
  }
  return fault;
}

void Blame::locate(const Fault& of_pair, Pair pair, const Symptom& symptom) {
  const bool sender = try_with_partners(pair, true, symptom);
  const bool receiver = try_with_partners(pair, false, symptom);
  if (sender || receiver || !ledger_.has(pair)) return;
  std::size_t suspects = 0;
  std::size_t good = 0;
  for (const Tally& way : ways_out_) {
    suspects += way.suspect;
    good += way.good;
  }
  if (good == 0 && suspects > 2) {
    Fault of_all = of_pair;
    of_all.from = of_all.to = std::nullopt;
    faults_.push_back(of_all);
  } else {
    add_pair_fault(of_pair);
  }
}

bool Blame::try_with_partners(Pair pair, bool sender, const Symptom& symptom) {
  std::optional<Fault> fault;
  for (const std::uint32_t partner : good_partners(pair, sender, symptom)) {
    const Pair trial = with_partner(pair, sender, partner);
    fault = ledger_.has(trial) ? confirm(trial, symptom, 1) : std::nullopt;
    if (!fault) return false;
  }
  if (!fault) return false;
  (sender ? fault->to : fault->from).reset();
  std::erase_if(faults_, [&](const Fault& old) {
    return old.kind == fault->kind && old.from && old.to && fault->lies_on({*old.from, *old.to});
  });
  faults_.push_back(*fault);
  return true;
}

std::vector<std::uint32_t> Blame::good_partners(Pair pair, bool sender,
                                                const Symptom& symptom) const {
  std::vector<std::pair<std::size_t, std::uint32_t>> ranked;
  for (const std::uint32_t host : ledger_.present_hosts()) {
    const Tally& way = (sender ? ways_in_ : ways_out_)[host];
    const bool has_worked = ways_in_[host].good + ways_out_[host].good > 0;
    if (host != pair.from && host != pair.to && has_worked &&
        !explains(with_partner(pair, sender, host), symptom.kind)) {
      ranked.emplace_back(way.suspect, host);
    }
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::uint32_t> partners;
  for (int i = 0; i < symptom.partners && i < std::ssize(ranked); ++i)
    partners.push_back(ranked[i].second);
  return partners;
}

void Blame::add_pair_fault(const Fault& fault) {
  faults_.push_back(fault);
  const auto enough =
      std::clamp<std::ptrdiff_t>(std::ssize(ledger_.present_hosts()) - 1, 2, kPairsThatBlameAWay);
  for (const bool sender : {true, false}) {
    const auto on_same_way = [&](const Fault& other) {
      return other.kind == fault.kind && other.from && other.to &&
             (sender ? other.from == fault.from : other.to == fault.to);
    };
    if (std::count_if(faults_.begin(), faults_.end(), on_same_way) < enough) continue;
    std::erase_if(faults_, on_same_way);
    Fault& of_way = faults_.emplace_back(fault);
    (sender ? of_way.to : of_way.from).reset();
    return;
  }
}

}  // namespace psbench::bench
