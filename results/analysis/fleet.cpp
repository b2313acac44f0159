#include "psbench/results/analysis/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace psbench::results {
namespace {

Facts properties_of(const Host& host, const std::vector<Rail>& rails) {
  if (host.kernel.empty()) return {};
  Facts properties{{"kernel", host.kernel}};
  if (const auto limit = host.settings.find("max_locked_bytes"); limit != host.settings.end())
    properties["memlock"] = limit->second;
  for (const Rail& rail : rails) {
    if (!rail.nics.contains(host.name)) continue;
    for (const auto& [key, value] : facts_of_nic(host, rail.nics.at(host.name))) {
      static const std::set<std::string> individual{nic_fact::kAddress, nic_fact::kMac,
                                                    nic_fact::kGuid, nic_fact::kPci,
                                                    nic_fact::kSaturated};
      if (!individual.contains(key))
        properties[rails.size() > 1 ? key + " on " + rail.name : key] = value;
    }
  }
  return properties;
}

Location location_on(const Rail& rail, const Host& host) {
  Location location{host.name};
  if (rail.nics.contains(host.name)) location.nic = rail.nics.at(host.name);
  const Facts facts = facts_of_nic(host, location.nic.value_or(rail.name));
  for (const auto& [key, member] : {std::pair(nic_fact::kAddress, &Location::address),
                                    {nic_fact::kMac, &Location::mac},
                                    {nic_fact::kGuid, &Location::guid},
                                    {nic_fact::kPci, &Location::pci}}) {
    if (facts.contains(key)) location.*member = facts.at(key);
  }
  if (const auto plugged = rail.switches.find(host.name); plugged != rail.switches.end()) {
    location.switch_ = plugged->second.switch_;
    location.port = plugged->second.port;
    location.rack = plugged->second.rack;
  }
  return location;
}

}  // namespace

std::map<HostDirection, std::vector<PairFigures>> pairs_by_host(const Rail& rail) {
  std::map<HostDirection, std::vector<PairFigures>> pairs;
  for (const PairFigures& pair : rail.pairs) {
    pairs[{pair.from, direction::kOut}].push_back(pair);
    pairs[{pair.to, direction::kIn}].push_back(pair);
  }
  return pairs;
}

Facts facts_of_nic(const Host& host, const std::string& nic) {
  for (const std::string& name : {nic, nic + ":1"}) {
    if (host.nics && host.nics->contains(name)) return host.nics->at(name);
  }
  return {};
}

std::optional<std::string> saturated_counters_note(const std::vector<Host>& hosts,
                                                   const std::vector<Rail>& rails) {
  std::vector<std::string> ports;
  for (const Rail& rail : rails) {
    for (const Host& host : hosts) {
      const std::string nic = location_on(rail, host).nic.value_or("");
      if (const Facts facts = facts_of_nic(host, nic); facts.contains(nic_fact::kSaturated))
        ports.push_back(
            fmt::format("{} on {} ({})", nic, host.name, facts.at(nic_fact::kSaturated)));
    }
  }
  if (ports.empty()) return std::nullopt;
  return fmt::format(
      "{} port(s) have counters that cannot rise any further, such as {}, so new errors or "
      "congestion go unseen there; reset them with `perfquery -R`",
      ports.size(), ports.front());
}

std::vector<Location> locations_of(const FleetFinding& finding, const std::vector<Host>& hosts,
                                   const std::vector<Rail>& rails) {
  std::vector<Location> locations;
  for (const std::string& name : finding.hosts) {
    const auto host = std::ranges::find(hosts, name, &Host::name);
    for (const Rail& rail : rails) {
      if (host != hosts.end() && finding.rail.value_or(rail.name) == rail.name)
        locations.push_back(location_on(rail, *host));
    }
  }
  return locations;
}

std::optional<double> quantile_of(const std::vector<PairFigures>& pairs, PairFigure figure,
                                  double share) {
  std::vector<double> sample;
  for (const PairFigures& pair : pairs) {
    if (const std::optional<double>& value = pair.*figure) sample.push_back(*value);
  }
  if (sample.empty()) return std::nullopt;
  const auto nearest = sample.begin() + std::lround(share * static_cast<double>(sample.size() - 1));
  std::nth_element(sample.begin(), nearest, sample.end());
  return *nearest;
}

std::vector<HostDifference> differences_among(const std::vector<Host>& hosts,
                                              const std::vector<Rail>& rails) {
  std::map<std::string, std::map<std::string, std::vector<std::string>>> hosts_with;
  for (const Host& host : hosts) {
    for (const auto& [property, value] : properties_of(host, rails))
      hosts_with[property][value].push_back(host.name);
  }
  std::vector<HostDifference> differences;
  for (const auto& [property, by_value] : hosts_with) {
    const auto usual =
        std::ranges::max_element(by_value, {}, [](const auto& each) { return each.second.size(); });
    for (const auto& [value, names] : by_value) {
      if (value != usual->first) differences.push_back({property, value, usual->first, names});
    }
  }
  return differences;
}

std::vector<std::string> hosts_at_fault(const Document& document) {
  std::set<std::string> names;
  for (const FleetFinding& finding : document.findings.value_or(std::vector<FleetFinding>{})) {
    if (!finding.host_at_fault()) continue;
    // Hosts with the same name get a suffix in parentheses, and one that never joined is "rank 3".
    const std::string name = finding.hosts.front().substr(0, finding.hosts.front().find(" ("));
    if (name.find(' ') == std::string::npos) names.insert(name);
  }
  return {names.begin(), names.end()};
}

}  // namespace psbench::results
