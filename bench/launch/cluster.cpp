#include "psbench/bench/launch/cluster.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

std::vector<TaskLocation> cycle_over(const std::vector<TaskLocation>& listed, std::uint32_t count) {
  std::vector<TaskLocation> locations;
  for (std::size_t i = 0; i < count; ++i) {
    locations.push_back(listed[i % listed.size()]);
    if (i >= listed.size()) locations.back().port = 0;  // Only the first task there gets the port.
  }
  return locations;
}

class HostAssigner {
 public:
  HostAssigner(const Cluster& cluster, const std::vector<std::string>& host_of_agent)
      : cluster_(cluster) {
    std::map<std::string, std::size_t> positions;
    for (std::size_t agent = 0; agent < host_of_agent.size(); ++agent) {
      const auto [found, is_new] = positions.try_emplace(host_of_agent[agent], hosts_.size());
      (is_new ? hosts_.emplace_back() : hosts_[found->second]).agents.push_back(agent);
    }
  }

  Layout spread(std::size_t servers, std::size_t workers, bool colocate) {
    const std::size_t hosts = hosts_.size();
    if (servers == 0) return {{}, in_blocks(workers)};
    if (hosts == 1 || colocate) return {cycle(servers, 0, hosts), cycle(workers, 0, hosts)};
    const std::size_t tasks = servers + workers;
    const std::size_t fair_share = (2 * hosts * servers + tasks) / (2 * tasks);
    const std::size_t for_servers =
        std::clamp<std::size_t>(fair_share, 1, std::min(servers, hosts - 1));
    return {cycle(servers, 0, for_servers), cycle(workers, for_servers, hosts)};
  }

 private:
  struct HostLoad {
    std::vector<std::size_t> agents;
    std::size_t tasks = 0;
  };

  std::vector<TaskLocation> cycle(std::size_t count, std::size_t first_host, std::size_t end_host) {
    std::vector<TaskLocation> locations(count);
    for (std::size_t i = 0; i < count; ++i)
      locations[i] = next_on(hosts_[first_host + i % (end_host - first_host)]);
    return locations;
  }

  std::vector<TaskLocation> in_blocks(std::size_t count) {
    std::vector<TaskLocation> locations(count);
    for (std::size_t i = 0; i < count; ++i)
      locations[i] = next_on(hosts_[i * std::min(hosts_.size(), count) / count]);
    return locations;
  }

  TaskLocation next_on(HostLoad& host) {
    TaskLocation location{.agent = host.agents[host.tasks % host.agents.size()]};
    const std::vector<std::uint32_t>& gpus = cluster_.hosts[location.agent].gpus;
    if (!gpus.empty()) location.gpu = gpus[host.tasks % gpus.size()];
    ++host.tasks;
    return location;
  }

  const Cluster& cluster_;
  std::vector<HostLoad> hosts_;
};

}  // namespace

Layout lay_out(const Cluster& cluster, const std::vector<std::string>& host_of_agent,
               std::uint32_t servers, std::uint32_t workers, std::uint16_t starting_port,
               bool colocate) {
  Layout layout = cluster.roles.complete() && servers > 0 && !colocate
                      ? Layout{cycle_over(cluster.roles.servers, servers),
                               cycle_over(cluster.roles.workers, workers)}
                      : HostAssigner(cluster, host_of_agent).spread(servers, workers, colocate);
  // A worker's port in a cluster file is for its own framework.
  for (TaskLocation& worker : layout.workers) worker.port = 0;
  std::vector<TaskLocation>& listeners = servers > 0 ? layout.servers : layout.workers;
  if (starting_port + listeners.size() - 1 > UINT16_MAX) {
    throw UsageError(fmt::format("{} {} need ports past 65535; lower --starting-port",
                                 listeners.size(), servers > 0 ? "servers" : "ranks"));
  }
  for (std::uint32_t i = 0; starting_port != 0 && i < listeners.size(); ++i)
    listeners[i].port = static_cast<std::uint16_t>(starting_port + i);
  return layout;
}

void move_ports_past(const Layout& taken, Layout& moved) {
  std::uint32_t port = 0;
  for (const auto* locations : {&taken.servers, &taken.workers}) {
    for (const TaskLocation& location : *locations)
      port = std::max<std::uint32_t>(port, location.port);
  }
  for (auto* locations : {&moved.servers, &moved.workers}) {
    for (TaskLocation& location : *locations) {
      if (port > 0 && location.port != 0) location.port = ++port <= UINT16_MAX ? port : 0;
    }
  }
}

void group_by_host(std::vector<TaskLocation>& ranks,
                   const std::vector<std::string>& host_of_agent) {
  std::map<std::string, std::size_t> positions;
  std::multimap<std::size_t, TaskLocation> grouped;
  for (const TaskLocation& rank : ranks) {
    const auto host = positions.try_emplace(host_of_agent[rank.agent], positions.size()).first;
    grouped.emplace(host->second, rank);
  }
  ranks.clear();
  for (const auto& [position, rank] : grouped) ranks.push_back(rank);
}

}  // namespace psbench::bench
