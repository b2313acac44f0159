#include "psbench/bench/control/host_counters.h"

#include <algorithm>
#include <iterator>

namespace psbench::bench {

std::map<std::string, results::Counters> counters_by_host(
    const std::vector<AgentCounts>& agents, const std::vector<protocol::Report>& reports) {
  std::map<std::string, results::Counters> hosts;
  std::map<std::string, CpuSample> spent_on_host;
  std::map<std::string, std::vector<CpuSample::Thread>> threads_on_machine;
  std::map<std::string, std::string> machine_of_host;
  for (const auto& [agent, before, after] : agents) {
    const std::string& host = agent->host.name;
    // Agents on one host read the same devices, which must count once.
    hosts[host].merge(results::counted_between(before.counters, after.counters));
    machine_of_host[host] = agent->where.machine;
    const CpuSample spent = spent_between(before.cpus, after.cpus);
    spent_on_host[host].cpus = spent.cpus;
    for (auto* threads : {&spent_on_host[host].threads, &threads_on_machine[agent->where.machine]})
      threads->insert(threads->end(), spent.threads.begin(), spent.threads.end());
  }
  for (auto& [host, counters] : hosts) {
    counters.merge(cpu_counters(spent_on_host[host], threads_on_machine[machine_of_host[host]],
                                counters["seconds"]));
    const std::string& machine = machine_of_host[host];
    const auto is_there = [&](const auto& each) { return each.second == machine; };
    if (!machine.empty() &&
        std::count_if(machine_of_host.begin(), machine_of_host.end(), is_there) > 1) {
      counters["cpu/min_shared_machine"] = static_cast<double>(
          std::distance(threads_on_machine.begin(), threads_on_machine.find(machine)));
    }
  }
  for (const protocol::Report& report : reports)
    results::accumulate(hosts[report.record.host], report.counters);
  return hosts;
}

}  // namespace psbench::bench
