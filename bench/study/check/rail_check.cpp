#include "psbench/bench/study/check/rail_check.h"

#include <algorithm>

#include "psbench/bench/study/check/cpu_shortage.h"

namespace psbench::bench {
namespace {

using results::FleetFinding;
namespace direction = results::direction;

void investigate_failures(Blame& blame) {
  blame.investigate(corrupt_symptom());
  blame.investigate(unreachable_symptom());
}

void measure_rounds(Ledger& ledger, Blame& blame, const std::vector<Pairing>& rounds,
                    const std::function<void(const char*)>& stepped) {
  bool failures = false;
  for (Pairing round : rounds) {
    std::erase_if(round, [&](Pair pair) {
      // A connection needs both directions, and each try may cost a timeout.
      const results::PairFigures* back = ledger.find(pair.reversed());
      return !ledger.has(pair) || ledger.find(pair) != nullptr ||
             blame.explains(pair, results::kind::kUnreachable) ||
             (back != nullptr && back->failure && !back->corrupt);
    });
    failures = !ledger.measure_round(round) || failures;
    // At once, or a bad host would hold up every round. But there must be partners to try it with.
    const auto& pairs = ledger.record().pairs;
    if (failures &&
        (pairs.size() >= kFewestHostsForAMedian ||
         std::any_of(pairs.begin(), pairs.end(), [](const auto& each) { return !each.failure; }))) {
      investigate_failures(blame);
      failures = false;
    }
    stepped("each pair alone");
  }
}

FleetFinding finding_of(const Fault& fault, const results::Rail& rail,
                        const std::vector<std::string>& hosts) {
  FleetFinding finding{.kind = fault.kind, .evidence = fault.evidence, .reason = fault.reason};
  for (const auto& end : {fault.from, fault.to}) {
    if (end) finding.hosts.push_back(hosts[*end]);
  }
  if (!fault.both_ways && !finding.hosts.empty())
    finding.direction = fault.from ? direction::kOut : direction::kIn;
  if (finding.hosts.empty()) {
    std::copy_if(hosts.begin(), hosts.end(), std::back_inserter(finding.hosts),
                 [&](const std::string& host) { return rail.nics.contains(host); });
  }
  return finding;
}

FleetFinding finding_of(const Congestion& congestion, const std::vector<std::string>& hosts) {
  const auto names_of = [&](const std::vector<std::uint32_t>& numbers) {
    std::vector<std::string> names;
    for (const std::uint32_t number : numbers) names.push_back(hosts[number]);
    return names;
  };
  FleetFinding finding{.kind = results::kind::kCongested,
                       .hosts = names_of(congestion.hosts),
                       .evidence = congestion.evidence};
  for (const auto& group : congestion.groups)
    (finding.groups ? *finding.groups : finding.groups.emplace()).push_back(names_of(group));
  return finding;
}

bool are_alike(const FleetFinding& one, const FleetFinding& other) {
  return one.kind == other.kind && one.groups == other.groups &&
         std::is_permutation(one.hosts.begin(), one.hosts.end(), other.hosts.begin(),
                             other.hosts.end());
}

void merge_into(std::vector<FleetFinding>& findings, const FleetFinding& more) {
  const auto same = std::find_if(findings.begin(), findings.end(), [&](const FleetFinding& known) {
    return are_alike(known, more) && known.rail == more.rail;
  });
  if (same == findings.end()) return findings.push_back(more);
  if (same->direction != more.direction || same->hosts != more.hosts)
    same->direction = direction::kBoth;
}

}  // namespace

RailOutcome check_rail(Ledger& ledger, const std::vector<Pairing>& rounds,
                       const CheckLimits& limits, const std::function<void(const char*)>& stepped) {
  Blame blame(ledger);
  measure_rounds(ledger, blame, rounds, stepped);
  investigate_failures(blame);
  blame.investigate(lossy_symptom(ledger));
  retest_pairs_short_of_cpu(ledger, limits);
  // A thin trunk slows many pairs in their rounds, and so lowers the median until they are
  // retested.
  RailOutcome outcome{.unexamined = blame.investigate(slow_symptom(ledger, limits, 0.75))};
  outcome.cpu_may_set_the_median = cpu_may_set_the_median(ledger, limits);
  blame.investigate(slow_symptom(ledger, limits, 0.5));
  blame.investigate(latency_symptom(ledger, limits));
  outcome.load = load_fabric(ledger, blame, limits, [&] { stepped("all hosts at once"); });
  investigate_failures(blame);
  outcome.faults = blame.faults();
  return outcome;
}

std::vector<FleetFinding> findings_in(const std::vector<RailOutcome>& outcomes,
                                      const std::vector<results::Rail>& rails,
                                      const std::vector<std::string>& hosts) {
  std::vector<FleetFinding> by_rail;
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    std::vector<FleetFinding> found;
    for (const Fault& fault : outcomes[i].faults)
      found.push_back(finding_of(fault, rails[i], hosts));
    if (const auto& congestion = outcomes[i].load.congestion)
      found.push_back(finding_of(*congestion, hosts));
    for (FleetFinding& finding : found) {
      finding.rail = rails[i].name;
      if (finding.hosts.size() == 1 && rails[i].nics.contains(finding.hosts[0]))
        finding.nic = rails[i].nics.at(finding.hosts[0]);
      merge_into(by_rail, finding);
    }
  }
  std::vector<FleetFinding> findings;
  for (FleetFinding finding : by_rail) {
    const auto rails_with_it =
        std::count_if(by_rail.begin(), by_rail.end(),
                      [&](const FleetFinding& other) { return are_alike(finding, other); });
    if (rails_with_it == std::ssize(rails)) finding.rail = finding.nic = std::nullopt;
    merge_into(findings, finding);
  }
  return findings;
}

}  // namespace psbench::bench
