#include "psbench/results/analysis/switch_blame.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "psbench/results/format/counters.h"

namespace psbench::results {
namespace {

// Returns the switch that the host is on, if that is the same on all of the finding's rails.
std::optional<std::string> switch_of(const std::string& host, const FleetFinding& finding,
                                     const std::vector<Rail>& rails) {
  std::set<std::string> names;
  for (const Rail& rail : rails) {
    if (finding.rail.value_or(rail.name) == rail.name && rail.switches.contains(host))
      names.insert(rail.switches.at(host).switch_);
  }
  return names.size() == 1 ? std::optional(*names.begin()) : std::nullopt;
}

// A crash or a limit within the host cannot be a switch's fault.
std::optional<std::string> suspect_switch(const FleetFinding& finding,
                                          const std::vector<Rail>& rails) {
  const auto host = finding.host_at_fault();
  if (!host || finding.evidence.contains("crashes") || finding.evidence.contains("rails"))
    return std::nullopt;
  return switch_of(*host, finding, rails);
}

// Counts the switch's hosts that lack this kind of finding. One that is unreachable cannot speak
// for its port.
std::size_t hosts_spared(const FleetFinding& sample, const std::string& name,
                         const std::vector<FleetFinding>& all, const std::vector<Rail>& rails) {
  std::set<std::string> spared;
  for (const Rail& rail : rails) {
    for (const auto& [host, port] : rail.switches) {
      const auto blames_it = [&, host = host](const FleetFinding& each) {
        return each.host_at_fault() == host &&
               (each.kind == sample.kind || each.kind == kind::kUnreachable);
      };
      if (switch_of(host, sample, rails) == name && std::ranges::none_of(all, blames_it))
        spared.insert(host);
    }
  }
  return spared.size();
}

bool is_whole_switch(const std::vector<FleetFinding>& alike, std::size_t spared) {
  // On a large leaf, an intermittent fault spares a few ports, and a busy host stays unchecked.
  constexpr std::size_t kFaultyHostsForEachSpared = 5;
  if (alike.size() < kFaultyHostsForEachSpared * spared) return false;
  const auto has = [&](const char* way) {
    return std::ranges::count(alike, way, &FleetFinding::direction) > 0;
  };
  // Two hosts are often down together by chance, and a fault that goes opposite ways is not one.
  return alike.size() >= (alike.front().kind == kind::kUnreachable ? 3 : 2) &&
         (has(direction::kBoth) || has(direction::kIn) != has(direction::kOut));
}

double rate_in(const FleetFinding& finding) {
  return counter_or_zero(finding.evidence, "mb_per_s");
}

// A single retest may have been short of CPU time, so this takes the host's best pair.
double best_rate_in(const FleetFinding& finding, const std::vector<Rail>& rails) {
  double sent = rate_in(finding);
  double received = sent;
  for (const Rail& rail : rails) {
    if (finding.rail.value_or(rail.name) != rail.name) continue;
    for (const PairFigures& pair : rail.pairs) {
      if (pair.from == finding.hosts.front()) sent = std::max(sent, pair.mb_per_s.value_or(0));
      if (pair.to == finding.hosts.front())
        received = std::max(received, pair.mb_per_s.value_or(0));
    }
  }
  if (finding.direction == direction::kBoth) return std::min(sent, received);
  return finding.direction == direction::kOut ? sent : received;
}

// The finding has the figures of the median host. A host that is far slower keeps its own finding.
FleetFinding merged(std::vector<FleetFinding>& alike, const std::string& name,
                    const std::vector<Rail>& rails) {
  std::vector<FleetFinding> by_rate = alike;
  std::ranges::sort(by_rate, {}, rate_in);
  FleetFinding whole = by_rate[by_rate.size() / 2];
  whole.hosts.clear();
  whole.nic.reset();
  whole.switch_ = name;
  whole.switch_part = switch_part::kPorts;
  for (const FleetFinding& each : alike) {
    whole.hosts.push_back(each.hosts.front());
    if (each.direction != whole.direction) whole.direction = direction::kBoth;
  }
  std::ranges::sort(whole.hosts);
  std::erase_if(alike, [&](const FleetFinding& each) {
    return 2 * best_rate_in(each, rails) >= rate_in(whole);
  });
  return whole;
}

}  // namespace

void blame_switches(std::vector<FleetFinding>& findings, const std::vector<Rail>& rails) {
  using Key = std::tuple<std::string, std::string, std::optional<std::string>>;
  const auto key_of = [&](const FleetFinding& each) {
    return Key{suspect_switch(each, rails).value_or(""), each.kind, each.rail};
  };
  std::map<Key, std::vector<FleetFinding>> groups;
  for (const FleetFinding& each : findings) groups[key_of(each)].push_back(each);
  const std::vector<FleetFinding> before = findings;
  for (auto& [key, alike] : groups) {
    const std::string& name = std::get<0>(key);
    if (name.empty()) continue;
    const std::size_t spared = hosts_spared(alike.front(), name, before, rails);
    if (!is_whole_switch(alike, spared)) continue;
    std::erase_if(findings,
                  [&, key = key](const FleetFinding& each) { return key_of(each) == key; });
    FleetFinding whole = merged(alike, name, rails);
    if (spared > 0) whole.evidence["other_hosts"] = static_cast<double>(spared);
    // An intermittent fault in the ports may have been taken for one in the uplink at first.
    std::erase_if(findings, [&](const FleetFinding& each) {
      return each.switch_ == whole.switch_ && each.kind == whole.kind && each.rail == whole.rail &&
             (whole.direction == direction::kBoth || each.direction == whole.direction);
    });
    findings.insert(findings.begin(), whole);
    findings.insert(findings.end(), alike.begin(), alike.end());
  }
}

}  // namespace psbench::results
