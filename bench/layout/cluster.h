// The hosts that the user names, and who runs where on them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/workload/workload.h"

namespace psbench::bench {

/// Empty members leave the choice to the user's ssh configuration.
struct SshLogin {
  std::string user;
  std::uint16_t port = 0;
  std::string key_file;
  std::map<std::string, std::string> environment;

  bool operator==(const SshLogin&) const = default;
};

struct ClusterHost {
  std::string name;
  SshLogin ssh;
  std::vector<std::uint32_t> gpus;  ///< For its tasks to take in turn. Empty allows all.

  bool operator==(const ClusterHost&) const = default;
};

/// Where one task runs.
struct Seat {
  std::size_t agent = 0;   ///< The position of its host in Cluster::hosts.
  std::uint16_t port = 0;  ///< 0 takes any.
  std::optional<std::uint32_t> gpu;

  bool operator==(const Seat&) const = default;
};

struct Layout {
  std::vector<Seat> servers;
  std::vector<Seat> workers;

  [[nodiscard]] const Seat& seat_of(TaskId task) const {
    return (task.role == Role::Server ? servers : workers).at(task.index);
  }
  /// Whether both roles have seats.
  [[nodiscard]] bool complete() const { return !servers.empty() && !workers.empty(); }

  bool operator==(const Layout&) const = default;
};

struct Cluster {
  std::vector<ClusterHost> hosts;  ///< One for each agent.
  Layout roles;                    ///< Used only if it is complete.

  bool operator==(const Cluster&) const = default;
};

/// Seats a workload's tasks: in turn on the cluster's roles, or else with servers and workers on
/// different hosts, so that all traffic crosses the network. Agents with the same entry in
/// `host_of_agent` are on one host. `starting_port`, unless 0, overrides the servers' ports.
Layout lay_out(const Cluster& cluster, const std::vector<std::string>& host_of_agent,
               std::uint32_t servers, std::uint32_t workers, std::uint16_t starting_port);

}  // namespace psbench::bench
