#include "psbench/bench/study/check/transport_choice.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "psbench/results/report/check_findings.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

// Returns the transports that can cross hosts, the most preferred first.
std::vector<std::string> transports_between_hosts() {
  std::multimap<std::uint32_t, std::string, std::greater<>> ranked;
  for (const std::string& name : transport::transport_names()) {
    try {
      if (!transport::find_transport(name).describe().one_host_only)
        ranked.emplace(transport::find_traits(name).nic_preference, name);
    } catch (const transport::Unavailable&) {
      continue;
    }
  }
  std::vector<std::string> names;
  for (const auto& [preference, name] : ranked) names.push_back(name);
  return names;
}

}  // namespace

std::string choose_transport(Fleet& fleet, const CaseSpec& spec, results::Check& check) {
  for (const std::string& name : transports_between_hosts()) {
    CaseSpec tried = spec;
    tried.transport = name;
    std::vector<protocol::Probed> probes;
    try {
      probes = fleet.probe(tried);
    } catch (const CheckFailure& failure) {
      check.notes.push_back(fmt::format("{} was not chosen, because {}", name, failure.what()));
      continue;
    }
    std::vector<std::uint32_t> lacking = fleet.present();
    const std::size_t able = std::erase_if(lacking, [&](std::uint32_t host) {
      return !probes[fleet.agent_of(host)].devices.nics.empty();
    });
    if (able == 0) continue;
    if (lacking.empty()) return name;
    check.notes.push_back(fmt::format(
        "{0} was not chosen, because {1} of the hosts cannot run it, such as {2}: {3}; use "
        "--transport {0} to check it",
        name, lacking.size(), fleet.names()[lacking.front()],
        probes[fleet.agent_of(lacking.front())].unavailable.value_or("it has no device")));
  }
  return spec.transport;
}

void report_unused_rdma_ports(const Fleet& fleet, bool accessible, results::Check& check) {
  results::Unchecked unchecked;
  std::set<std::string> ports;
  for (const std::uint32_t host : fleet.present()) {
    const AgentInfo& info = fleet.info_of(host);
    if (info.rdma_ports.empty() || info.inaccessible_rdma_ports.empty() != accessible) continue;
    unchecked.hosts.push_back(fleet.names()[host]);
    const auto& own = accessible ? info.rdma_ports : info.inaccessible_rdma_ports;
    ports.insert(own.begin(), own.end());
  }
  if (ports.empty()) return;
  unchecked.sentence = fmt::format(
      fmt::runtime(accessible
                       ? "No traffic crossed the RDMA ports {}. Name a transport that drives them "
                         "with --transport, or the one that ran if only this network matters."
                       : "sysfs lists the RDMA ports {}, but nothing can open them, so no traffic "
                         "crossed them. Give psbench access to /dev/infiniband; a container "
                         "needs it as a device."),
      results::some_names({ports.begin(), ports.end()}));
  check.unchecked.push_back(unchecked);
}

}  // namespace psbench::bench
