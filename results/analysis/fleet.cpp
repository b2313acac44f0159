#include "psbench/results/analysis/fleet.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace psbench::results {
namespace {

// A transport may name a device with or without its port.
Facts facts_of_nic(const Host& host, const std::string& nic) {
  for (const std::string& name : {nic, nic + ":1"}) {
    if (host.nics && host.nics->contains(name)) return host.nics->at(name);
  }
  return {};
}

Facts properties_of(const Host& host, const std::vector<Rail>& rails) {
  if (host.kernel.empty()) return {};
  Facts properties{{"kernel", host.kernel}};
  if (const auto limit = host.settings.find("max_locked_bytes"); limit != host.settings.end())
    properties["memlock"] = limit->second;
  for (const Rail& rail : rails) {
    if (!rail.nics.contains(host.name)) continue;
    for (const auto& [key, value] : facts_of_nic(host, rail.nics.at(host.name))) {
      if (key != "pci") properties[rails.size() > 1 ? key + " on " + rail.name : key] = value;
    }
  }
  return properties;
}

}  // namespace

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
    if (finding.hosts.size() != 1) continue;
    // Hosts with the same name get a suffix in parentheses, and one that never joined is "rank 3".
    const std::string name = finding.hosts.front().substr(0, finding.hosts.front().find(" ("));
    if (name.find(' ') == std::string::npos) names.insert(name);
  }
  return {names.begin(), names.end()};
}

}  // namespace psbench::results
