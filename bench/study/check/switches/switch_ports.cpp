#include "psbench/bench/study/check/switches/switch_ports.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <functional>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/machine/network.h"
#include "psbench/results/analysis/fleet.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::bench {
namespace {

// Files and hosts may differ in case, and in whether a name has its domain.
std::string key_of(const std::string& host) {
  return canonical_address(host).value_or(lower_case(host.substr(0, host.find('.'))));
}

results::SwitchPort port_among(const std::vector<const Cable*>& cables) {
  std::set<std::string> switches;
  std::set<std::string> ports;
  for (const Cable* cable : cables) {
    switches.insert(cable->to.switch_);
    if (cable->to.port) ports.insert(*cable->to.port);
  }
  results::SwitchPort port{.switch_ = fmt::format("{}", fmt::join(switches, kBetweenAlternatives)),
                           .rack = cables.front()->to.rack};
  if (switches.size() == 1 && !ports.empty())
    port.port = fmt::format("{}", fmt::join(ports, kBetweenAlternatives));
  return port;
}

}  // namespace

std::map<std::string, results::SwitchPort> find_switch_ports(
    const Cabling& cabling, const std::vector<results::Host>& hosts, const results::Rail& rail) {
  std::map<std::string, std::vector<const Cable*>> by_key;
  for (const Cable& cable : cabling.cables) {
    by_key[key_of(cable.host)].push_back(&cable);
    by_key[cable.guid].push_back(&cable);
  }
  std::map<std::string, results::SwitchPort> ports;
  for (const results::Host& host : hosts) {
    // A host that was lost has no NIC on the rail, and would have had the usual one.
    const std::string nic = rail.nics.contains(host.name) ? rail.nics.at(host.name) : rail.name;
    results::Facts facts = results::facts_of_nic(host, nic);
    const std::string guid = facts[results::nic_fact::kGuid];
    std::vector<const Cable*> cables = guid.empty() ? std::vector<const Cable*>{} : by_key[guid];
    for (const std::string& name : {host.name, facts[results::nic_fact::kAddress]}) {
      if (!cables.empty() || name.empty()) continue;
      std::ranges::copy_if(by_key[key_of(name)], std::back_inserter(cables),
                           [&](const Cable* cable) {
                             return cable->nic.empty() || transport::lists_port(cable->nic, nic);
                           });
    }
    // Hosts may differ only in their domains.
    const auto is_exact = [&](const Cable* cable) {
      return lower_case(cable->host) == lower_case(host.name);
    };
    if (std::ranges::any_of(cables, is_exact)) std::erase_if(cables, std::not_fn(is_exact));
    if (!cables.empty()) ports[host.name] = port_among(cables);
  }
  return ports;
}

void plug_into_switches(const Cabling& cabling, const std::vector<results::Host>& hosts,
                        results::Check& check) {
  bool found_any = check.rails.empty();
  for (results::Rail& rail : check.rails) {
    rail.switches = find_switch_ports(cabling, hosts, rail);
    found_any = found_any || !rail.switches.empty();
    std::vector<std::string> unlisted;
    for (const results::Host& host : hosts) {
      if (!rail.switches.contains(host.name)) unlisted.push_back(host.name);
    }
    if (unlisted.empty()) continue;
    check.notes.push_back(fmt::format("--switches does not say where {} of {} is plugged in",
                                      rail.name, results::some_names(unlisted)));
  }
  if (found_any) return;
  const Cable& first = cabling.cables.front();
  throw UsageError(fmt::format(
      "--switches lists none of the checked NICs: it has '{}', and the check has {} on {}; spell "
      "them alike",
      boost::trim_copy(first.host + " " + first.nic), check.rails.front().name,
      hosts.front().name));
}

}  // namespace psbench::bench
