#include "random_fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <numeric>

#include "psbench/results/analysis/fleet.h"

namespace psbench::bench {
namespace {

class FaultPlanter {
 public:
  FaultPlanter(RandomFleet& fleet, std::uint32_t seed) : fleet_(fleet), random_(seed) {}

  void plant() {
    std::vector<SimulatedHost>& hosts = fleet_.fabric.hosts;
    const double busy_share = below(2) == 0 ? 0 : std::min(1.0, between(0.2, 2));
    for (SimulatedHost& host : hosts) {
      host.mb_per_s = between(95, 105);
      host.busy = between(0, 1) < busy_share;
    }
    fleet_.busy = busy_share > 0;
    fleet_.fabric.stray_loss = 0.002;
    if (fleet_.busy) fleet_.description += ", busy";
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

 private:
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
    text += fmt::format(" [{} {}", finding.kind, finding.direction);
    for (const std::string& host : finding.hosts) text += " " + host;
    text += "]";
  }
  return text;
}

}  // namespace

RandomFleet::RandomFleet(std::uint32_t seed, std::uint32_t fewest_hosts, std::uint32_t most_hosts)
    : fabric(size_for(seed, fewest_hosts, most_hosts), seed + 1'000'000'000),
      description(fmt::format("seed {}: {} hosts", seed, fabric.hosts.size())) {
  FaultPlanter(*this, seed).plant();
}

void FleetScore::add(const RandomFleet& fleet, const results::Document& verdict) {
  const auto findings = verdict.findings.value_or(std::vector<results::FleetFinding>{});
  const bool passed = findings.empty() && verdict.check && verdict.check->unchecked.empty();
  const bool healthy = fleet.faulty_hosts.empty() && fleet.bad_pairs.empty();
  ++fleets;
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
      "{} fleets: {} false passes, {} healthy hosts blamed, {} of {} faulty hosts and {} of {} bad "
      "pairs named; {} of {} healthy fleets passed, and {} had a false alarm",
      fleets, false_passes.size(), false_blames.size(), named_hosts, faulty_hosts, named_pairs,
      bad_pairs, healthy_fleets_passed, healthy_fleets, false_findings.size());
}

}  // namespace psbench::bench
