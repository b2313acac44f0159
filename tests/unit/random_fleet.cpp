#include "random_fleet.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <numeric>
#include <utility>

#include "psbench/results/analysis/fleet.h"

namespace psbench::bench {
namespace {

class FaultPlanter {
 public:
  FaultPlanter(RandomFleet& fleet, std::uint32_t seed) : fleet_(fleet), random_(seed) {}

  void plant() {
    std::vector<SimulatedHost>& hosts = fleet_.fabric.hosts;
    vary_hosts();
    std::vector<std::uint32_t> order(hosts.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    // Few faults hide most easily, and the most that are allowed mislead most.
    const std::uint32_t most = std::min(hosts.size() / 2, hosts.size() - 3);
    const std::array<std::uint32_t, 5> counts{0, 1, most, below(most + 1), below(most + 1)};
    const std::uint32_t count = std::min(most, counts.at(below(counts.size())));
    // A batch of bad cables gives many hosts the same fault.
    const bool alike = below(3) == 0;
    const std::uint32_t common = alike ? random_() : 0;
    for (std::uint32_t i = 0; i < count; ++i) {
      const std::uint32_t own = random_();
      plant_in_host(order[i], alike ? common : own);
    }
    if (below(2) == 0) plant_in_pairs({order.begin() + count, order.end()});
  }

  void plant_under_switches() {
    vary_hosts();
    const std::vector<std::uint32_t> sizes = build_tree();
    if (below(5) == 0) return;
    // The uplinks of only two switches in a tier cannot be told apart.
    const std::uint32_t number =
        below(sizes.size() >= 6 ? fleet_.fabric.switches.size() : sizes.size());
    const bool has_fault = below(4) != 0;
    if (has_fault) plant_in_switch(number, sizes);
    // Each leaf keeps two healthy hosts, since it takes two pairs to judge an uplink.
    const std::uint32_t first = below(sizes.size());
    for (std::uint32_t i = below(3); i > 0; --i) {
      const std::uint32_t other = (first + i) % sizes.size();
      if (has_fault && other == number) continue;
      const std::uint32_t start = std::accumulate(sizes.begin(), sizes.begin() + other, 0U);
      const std::uint32_t host = start + below(sizes[other]);
      plant_in_host(host, random_());
    }
  }

 private:
  void vary_hosts() {
    const double busy_share = below(2) == 0 ? 0 : std::min(1.0, between(0.2, 2));
    for (SimulatedHost& host : fleet_.fabric.hosts) {
      host.mb_per_s = between(95, 105);
      host.busy = between(0, 1) < busy_share;
    }
    fleet_.busy = busy_share > 0;
    fleet_.fabric.stray_loss = 0.002;
    if (fleet_.busy) fleet_.description += ", busy";
  }

  // Returns how many hosts each leaf has. All leaves have the same uplink, whatever their size.
  std::vector<std::uint32_t> build_tree() {
    SimulatedFabric& fabric = fleet_.fabric;
    const std::size_t leaves = 3 + below(std::min<std::size_t>(6, fabric.hosts.size() / 3 - 2));
    std::vector<std::uint32_t> sizes(leaves, 3);
    for (std::size_t i = 3 * leaves; i < fabric.hosts.size(); ++i)
      ++sizes[below(2) == 0 ? i % leaves : below(leaves)];
    fabric.plug_into_leaves(sizes);
    fleet_.description += fmt::format(", leaves of {}", fmt::join(sizes, " "));
    if (below(3) == 0) {
      const double ratio = between(1.5, 3);
      for (SimulatedSwitch& each : fabric.switches)
        each.limit_uplink(100 * std::ranges::max(sizes) / ratio);
      fleet_.limits.oversubscription = ratio;
      fleet_.description += fmt::format(", oversubscribed {:.1f}:1", ratio);
    }
    if (leaves >= 4 && below(2) == 0) {
      for (std::size_t i = 0; i < leaves; ++i)
        fabric.switches[i].parent = static_cast<int>(leaves + i * (leaves / 2) / leaves);
      fabric.switches.resize(leaves + leaves / 2);
      fleet_.description += ", two tiers";
    }
    return sizes;
  }

  void plant_in_switch(std::uint32_t number, const std::vector<std::uint32_t>& sizes) {
    SimulatedSwitch& faulty = fleet_.fabric.switches[number];
    const std::uint32_t kind = below(8);
    const std::uint32_t direction = below(3);
    const auto [name, impairment] = impairment_of(kind < 4 ? kind : 0);
    // Beside two faulty hosts, the healthy ones must stay the majority.
    const bool in_ports = kind < 5 && below(2) == 0 && number < sizes.size() &&
                          2 * (sizes[number] + 2) < fleet_.fabric.hosts.size();
    // A thin uplink exceeds the ratio that is allowed, even if it is that of the smallest leaf.
    const double usual =
        100.0 * std::ranges::min(sizes) / fleet_.limits.oversubscription.value_or(1);
    const SimulatedUplink uplink = impairment.rate_share < 1
                                       ? SimulatedUplink{usual * between(0.05, 0.5)}
                                       : SimulatedUplink{faulty.egress.mb_per_s, impairment};
    if (!in_ports && direction != 0) faulty.egress = uplink;
    if (!in_ports && direction != 1) faulty.ingress = uplink;
    for (SimulatedHost& host : fleet_.fabric.hosts) {
      if (!in_ports || std::cmp_not_equal(host.switch_number, number)) continue;
      if (direction != 0) host.egress = impairment;
      if (direction != 1) host.ingress = impairment;
    }
    const char* part = in_ports ? results::switch_part::kPorts : results::switch_part::kUplink;
    fleet_.faulty_switches[fmt::format("s{}", number)] = part;
    fleet_.description += fmt::format(", s{} {} {} {} ({:.0f} MB/s)", number, part, name,
                                      std::array{"in", "out", "both"}.at(direction),
                                      in_ports ? 100 * impairment.rate_share : uplink.mb_per_s);
  }

  std::uint32_t below(std::size_t limit) { return random_() % limit; }
  double between(double least, double most) {
    return least + (most - least) * std::ldexp(static_cast<double>(random_()), -32);
  }

  // Half of the faults are only just bad enough.
  std::pair<const char*, Impairment> impairment_of(std::uint32_t kind) {
    const double severity = below(2) == 0 ? 0 : between(0, 1);
    if (kind == 0) return {"slow", {.rate_share = 0.7 * std::pow(0.01, severity)}};
    if (kind == 1) return {"lossy", {.loss = 0.005 * std::pow(20, severity)}};
    if (kind == 2) return {"corrupting", {.corruption = 0.5 + severity / 2}};
    if (kind == 3) return {"dead", {.blocked = true}};
    return {"resetting", {.resets = 0.1 + severity / 2}};
  }

  void plant_in_host(std::uint32_t number, std::uint32_t choice) {
    SimulatedHost& host = fleet_.fabric.hosts[number];
    fleet_.faulty_hosts.insert(number);
    const std::uint32_t kind = choice % 8;
    if (kind < 6) {
      const std::uint32_t direction = choice / 8 % 3;
      auto [name, impairment] = impairment_of(kind % 4);
      impairment.rate_share *= impairment.rate_share < 1 ? 100 / host.mb_per_s : 1;
      if (direction != 0) host.egress = impairment;
      if (direction != 1) host.ingress = impairment;
      fleet_.description +=
          fmt::format(", {} {} {}", number, name, std::array{"in", "out", "both"}.at(direction));
      return;
    }
    host.fateful_launch = static_cast<int>(1 + below(6));
    if (kind == 6) {
      host.crashes = between(0.05, 1);
      host.most_crashes = below(2) == 0 ? INT_MAX : static_cast<int>(1 + below(3));
    } else {
      host.outage_seconds = below(2) == 0 ? HUGE_VAL : between(6, 9);
      host.loses_carrier = below(2) == 0;
    }
    fleet_.description += kind == 6
                              ? fmt::format(", {} crashing", number)
                              : fmt::format(", {} down for {:.1f} s", number, host.outage_seconds);
  }

  void plant_in_pairs(const std::vector<std::uint32_t>& healthy) {
    const std::size_t most = std::min<std::size_t>(2, healthy.size() - 3);
    std::map<std::uint32_t, std::size_t> bad_pairs;
    for (std::uint32_t tries = below(2) == 0 ? 1 : below(2 * healthy.size()); tries > 0; --tries) {
      const Pair pair{healthy[below(healthy.size())], healthy[below(healthy.size())]};
      if (pair.from == pair.to || bad_pairs[pair.from] == most || bad_pairs[pair.to] == most ||
          !fleet_.bad_pairs.insert(std::min(pair, pair.reversed())).second)
        continue;
      ++bad_pairs[pair.from];
      ++bad_pairs[pair.to];
      const auto [name, impairment] = impairment_of(below(5));
      const bool both = below(2) == 0;
      fleet_.fabric.paths[pair] = impairment;
      if (both) fleet_.fabric.paths[pair.reversed()] = impairment;
      fleet_.description += fmt::format(", {}{}{} {}", pair.from, both ? "<>" : ">", pair.to, name);
    }
  }

  RandomFleet& fleet_;
  std::mt19937 random_;
};

// Small fleets leave the least evidence, so there are as many of 4 to 8 hosts as of 32 to 64.
std::uint32_t size_for(std::uint32_t seed, double fewest, double most) {
  const double share = std::ldexp(static_cast<double>(std::mt19937(~seed)()), -32);
  return static_cast<std::uint32_t>(fewest * std::pow((most + 1) / fewest, share));
}

std::string case_of(const RandomFleet& fleet, const results::Document& verdict) {
  std::string text = fleet.description + "; found:";
  for (const auto& finding : verdict.findings.value_or(std::vector<results::FleetFinding>{})) {
    text += fmt::format(" [{} {}", finding.evidence.contains("thin") ? "thin" : finding.kind,
                        finding.direction);
    if (finding.switch_part)
      text += fmt::format(" {} of {}:", *finding.switch_part, finding.switch_.value_or("several"));
    for (const std::string& host : finding.hosts) text += " " + host;
    text += "]";
  }
  return text + (verdict.check && !verdict.check->unchecked.empty() ? " [unchecked]" : "");
}

}  // namespace

RandomFleet::RandomFleet(std::uint32_t seed, std::uint32_t hosts)
    : fabric(hosts, seed + 1'000'000'000),
      description(fmt::format("seed {}: {} hosts", seed, hosts)) {}

RandomFleet::RandomFleet(std::uint32_t seed, std::uint32_t fewest_hosts, std::uint32_t most_hosts)
    : RandomFleet(seed, size_for(seed, fewest_hosts, most_hosts)) {
  FaultPlanter(*this, seed).plant();
}

RandomFleet RandomFleet::with_switches(std::uint32_t seed, std::uint32_t fewest_hosts,
                                       std::uint32_t most_hosts) {
  RandomFleet fleet(seed, size_for(seed, fewest_hosts, most_hosts));
  FaultPlanter(fleet, seed).plant_under_switches();
  return fleet;
}

void FleetScore::add_switches(const RandomFleet& fleet, const results::Document& verdict) {
  std::map<std::string, std::string> missed = fleet.faulty_switches;
  for (const auto& finding : verdict.findings.value_or(std::vector<results::FleetFinding>{})) {
    if (!finding.switch_part) continue;
    const std::string name = finding.switch_.value_or("several");
    const auto planted = fleet.faulty_switches.find(name);
    if (planted != fleet.faulty_switches.end() && planted->second == finding.switch_part) {
      missed.erase(name);
    } else {
      false_blames.push_back(fmt::format("switch {} of {}", name, case_of(fleet, verdict)));
    }
  }
  faulty_switches += static_cast<int>(fleet.faulty_switches.size());
  missed_switches.insert(missed_switches.end(), missed.size(), case_of(fleet, verdict));
}

void FleetScore::add(const RandomFleet& fleet, const results::Document& verdict) {
  const auto findings = verdict.findings.value_or(std::vector<results::FleetFinding>{});
  const bool passed = findings.empty() && verdict.check && verdict.check->unchecked.empty();
  const bool healthy =
      fleet.faulty_hosts.empty() && fleet.bad_pairs.empty() && fleet.faulty_switches.empty();
  ++fleets;
  add_switches(fleet, verdict);
  faulty_hosts += static_cast<int>(fleet.faulty_hosts.size());
  bad_pairs += static_cast<int>(fleet.bad_pairs.size());
  healthy_fleets += healthy ? 1 : 0;
  healthy_fleets_passed += healthy && passed ? 1 : 0;
  if (passed && !healthy) false_passes.push_back(case_of(fleet, verdict));
  if (healthy && !(fleet.busy ? findings.empty() : passed))
    false_findings.push_back(case_of(fleet, verdict));
  for (const std::string& name : results::hosts_at_fault(verdict)) {
    if (fleet.faulty_hosts.contains(std::stoul(name))) {
      ++named_hosts;
    } else {
      false_blames.push_back(fmt::format("host {} of {}", name, case_of(fleet, verdict)));
    }
  }
  std::set<Pair> named;
  for (const results::FleetFinding& finding : findings) {
    if (finding.hosts.size() != 2) continue;
    const Pair pair{static_cast<std::uint32_t>(std::stoul(finding.hosts[0])),
                    static_cast<std::uint32_t>(std::stoul(finding.hosts[1]))};
    named.insert(std::min(pair, pair.reversed()));
  }
  for (const Pair pair : fleet.bad_pairs) named_pairs += named.contains(pair) ? 1 : 0;
}

std::string FleetScore::summary() const {
  return fmt::format(
      "{} fleets: {} false passes, {} healthy hosts or switches blamed, {} of {} faulty hosts, {} "
      "of {} bad pairs and {} of {} faulty switches named; {} of {} healthy fleets passed, and {} "
      "had a "
      "false alarm",
      fleets, false_passes.size(), false_blames.size(), named_hosts, faulty_hosts, named_pairs,
      bad_pairs, faulty_switches - std::ssize(missed_switches), faulty_switches,
      healthy_fleets_passed, healthy_fleets, false_findings.size());
}

}  // namespace psbench::bench
