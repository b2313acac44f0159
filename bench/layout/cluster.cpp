#include "psbench/bench/layout/cluster.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/bench/error.h"

namespace psbench::bench {
namespace {

std::vector<Seat> in_turn(const std::vector<Seat>& listed, std::uint32_t count) {
  std::vector<Seat> seats;
  for (std::size_t i = 0; i < count; ++i) {
    seats.push_back(listed[i % listed.size()]);
    if (i >= listed.size()) seats.back().port = 0;  // The first task there has it.
  }
  return seats;
}

class Spreader {
 public:
  Spreader(const Cluster& cluster, const std::vector<std::string>& host_of_agent)
      : cluster_(cluster) {
    std::map<std::string, std::size_t> positions;
    for (std::size_t agent = 0; agent < host_of_agent.size(); ++agent) {
      const auto [found, is_new] = positions.try_emplace(host_of_agent[agent], hosts_.size());
      (is_new ? hosts_.emplace_back() : hosts_[found->second]).agents.push_back(agent);
    }
  }

  Layout spread(std::size_t servers, std::size_t workers) {
    const std::size_t hosts = hosts_.size();
    if (hosts == 1) return {deal(servers, 0, 1), deal(workers, 0, 1)};
    const std::size_t tasks = servers + workers;
    const std::size_t fair_share = (2 * hosts * servers + tasks) / (2 * tasks);
    const std::size_t for_servers =
        std::clamp<std::size_t>(fair_share, 1, std::min(servers, hosts - 1));
    return {deal(servers, 0, for_servers), deal(workers, for_servers, hosts)};
  }

 private:
  struct Place {
    std::vector<std::size_t> agents;
    std::size_t seated = 0;
  };

  std::vector<Seat> deal(std::size_t count, std::size_t first_host, std::size_t end_host) {
    std::vector<Seat> seats(count);
    for (std::size_t i = 0; i < count; ++i) {
      Place& host = hosts_[first_host + i % (end_host - first_host)];
      seats[i].agent = host.agents[host.seated % host.agents.size()];
      const std::vector<std::uint32_t>& gpus = cluster_.hosts[seats[i].agent].gpus;
      if (!gpus.empty()) seats[i].gpu = gpus[host.seated % gpus.size()];
      ++host.seated;
    }
    return seats;
  }

  const Cluster& cluster_;
  std::vector<Place> hosts_;
};

}  // namespace

Layout lay_out(const Cluster& cluster, const std::vector<std::string>& host_of_agent,
               std::uint32_t servers, std::uint32_t workers, std::uint16_t starting_port) {
  Layout layout =
      cluster.roles.complete()
          ? Layout{in_turn(cluster.roles.servers, servers), in_turn(cluster.roles.workers, workers)}
          : Spreader(cluster, host_of_agent).spread(servers, workers);
  if (starting_port + servers - 1 > UINT16_MAX) {
    throw UsageError(
        fmt::format("{} servers need ports past 65535; lower --starting-port", servers));
  }
  for (std::uint32_t i = 0; starting_port != 0 && i < servers; ++i)
    layout.servers[i].port = static_cast<std::uint16_t>(starting_port + i);
  return layout;
}

}  // namespace psbench::bench
