#include "psbench/bench/study/check/blame.h"

#include <algorithm>
#include <tuple>

namespace psbench::bench {
namespace {

namespace kind = results::kind;

// Updates a fault from its final retest, which had the whole timeout. If the pair worked then, the
// fault is left without a reason.
void settle_fault(Fault& fault, Pair pair, const results::PairFigures& tried, Fabric& fabric) {
  fault.provisional = false;
  fault.reason = tried.corrupt ? std::nullopt : tried.failure;
  const auto mtu = tried.stalled ? fabric.find_path_mtu(pair) : std::nullopt;
  if (!mtu) return;
  fault.evidence["path_mtu"] = static_cast<double>(mtu->bytes);
  if (mtu->interface_bytes)
    fault.evidence["interface_mtu"] = static_cast<double>(*mtu->interface_bytes);
  fault.reason = "small packets arrive, and those above the path's MTU do not";
}

}  // namespace

bool FaultFinder::explains(Pair pair, const std::string& symptom) const {
  const bool is_failure = symptom == kind::kUnreachable || symptom == kind::kCorrupt;
  if (symptom == kind::kSlow && !slow_uplinks_.uplinks.empty() &&
      slow_uplinks_.affects(pair, tree_))
    return true;
  return std::ranges::any_of(faults_, [&](const Fault& fault) {
    if (!fault.affects(pair, tree_) && !fault.affects(pair.reversed(), tree_)) return false;
    if (is_failure && fault.kind != kind::kUnreachable && fault.kind != kind::kCorrupt)
      return false;
    // Lost ACKs slow the reverse direction too, and the RTT depends on both directions.
    return fault.affects(pair, tree_) || fault.both_ways || symptom == kind::kLatency ||
           (symptom == kind::kSlow && fault.kind == kind::kLossy);
  });
}

bool FaultFinder::blames(std::uint32_t host) const {
  return std::ranges::any_of(faults_, [&](const Fault& fault) { return fault.host() == host; });
}

bool FaultFinder::covers(Pair pair) const {
  return !ledger_.has(pair) || blames(pair.from) || blames(pair.to) ||
         explains(pair, kind::kLatency);
}

bool FaultFinder::is_open(Pair pair, const Symptom& symptom) const {
  const results::PairFigures* entry = ledger_.find(pair);
  if (entry == nullptr || symptom.suspicion(pair, *entry) <= 0 || !ledger_.has(pair)) return false;
  const auto cleared = cleared_.find(symptom.traffic);
  if (symptom.stays_suspect && cleared != cleared_.end() && cleared->second.contains(pair))
    return false;
  return !explains(pair, symptom.kind);
}

// A host gets its best chance: a partner that has worked, and with which it has not yet failed.
std::optional<Pair> FaultFinder::pair_to_confirm(const Fault& fault) const {
  if ((fault.from && fault.to) || !fault.uplinks.empty()) return fault.example;
  const auto host = fault.host();
  if (!host) return ledger_.pairs().front();
  std::vector<bool> has_worked(ledger_.hosts().size());
  for (std::size_t i = 0; const Pair pair : ledger_.pairs()) {
    if (ledger_.record().pairs[i++].mb_per_s) has_worked[pair.from] = has_worked[pair.to] = true;
  }
  const HostSide side{*host, fault.from.has_value()};
  std::vector<std::tuple<bool, bool, bool, Pair>> ranked;
  for (const std::uint32_t partner : ledger_.present_hosts()) {
    if (partner == *host) continue;
    const results::PairFigures* entry = ledger_.find(side.with(partner));
    ranked.emplace_back(blames(partner), !has_worked[partner], entry != nullptr && entry->failure,
                        side.with(partner));
  }
  if (ranked.empty()) return std::nullopt;
  return std::get<Pair>(*std::min_element(ranked.begin(), ranked.end()));
}

bool FaultFinder::confirm_unreachable() {
  const std::size_t before = faults_.size();
  for (;;) {
    // Each retest may cost a timeout, so pairs that share no host run together.
    Pairing pairs;
    std::vector<Fault*> tried;
    std::set<std::uint32_t> busy;
    for (Fault& fault : faults_) {
      const auto pair = fault.provisional ? pair_to_confirm(fault) : std::nullopt;
      if (!pair || !ledger_.has(*pair) || busy.contains(pair->from) || busy.contains(pair->to))
        continue;
      busy.insert({pair->from, pair->to});
      pairs.push_back(*pair);
      tried.push_back(&fault);
    }
    if (pairs.empty()) break;
    const std::vector<results::PairFigures> all = ledger_.retest(pairs, Traffic::PatientReach);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      if (ledger_.has(pairs[i])) settle_fault(*tried[i], pairs[i], all[i], ledger_.fabric());
    }
    std::erase_if(faults_, [](const Fault& fault) {
      return fault.kind == kind::kUnreachable && !fault.reason;
    });
  }
  // A pair's failure may have been the first sign of a host that is now lost.
  std::erase_if(faults_, [this](const Fault& fault) {
    return fault.provisional || (fault.kind == kind::kUnreachable && fault.from && fault.to &&
                                 !ledger_.has({*fault.from, *fault.to}));
  });
  return faults_.size() < before;
}

}  // namespace psbench::bench
