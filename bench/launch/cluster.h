// The hosts that the user names, and the assignment of tasks to them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "psbench/bench/control/layout.h"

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
  std::vector<std::uint32_t> gpus;  ///< Its tasks take these in turn. An empty list allows all.
  std::string data_address;         ///< An address or a name. If it is empty, --interface decides.
  std::string spelling;             ///< The name as a cluster file wrote it, if that has capitals.

  bool operator==(const ClusterHost&) const = default;
};

struct Cluster {
  std::vector<ClusterHost> hosts;  ///< One for each agent.
  Layout roles;                    ///< The listed servers and workers; used only if it is complete.

  bool operator==(const Cluster&) const = default;
};

/// Assigns a workload's tasks to agents. It goes round-robin over the cluster's roles if it has
/// them, and otherwise puts servers and workers on different hosts, so that all traffic crosses the
/// network. With `colocate`, both roles go round-robin over all hosts. Without servers, the workers
/// are spread over all hosts, with neighbouring ranks together. Agents with the same entry in
/// `host_of_agent` are on one host. `starting_port`, unless 0, gives the servers their ports, or
/// the workers if there are no servers.
Layout lay_out(const Cluster& cluster, const std::vector<std::string>& host_of_agent,
               std::uint32_t servers, std::uint32_t workers, std::uint16_t starting_port,
               bool colocate = false);

/// Gives the tasks that have fixed ports those after the highest that `taken` uses.
void move_ports_past(const Layout& taken, Layout& moved);

/// Gives each host's ranks consecutive numbers, so that a ring enters each host once.
void group_by_host(std::vector<TaskLocation>& ranks, const std::vector<std::string>& host_of_agent);

}  // namespace psbench::bench
