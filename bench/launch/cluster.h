// The hosts that the user names, and who runs where on them.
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
  std::vector<std::uint32_t> gpus;  ///< For its tasks to take in turn. Empty allows all.
  std::string data_address;         ///< Or a name for it. Empty leaves the choice to --interface.
  std::string spelling;  ///< The name with the capitals that a cluster file gave it, if any.

  bool operator==(const ClusterHost&) const = default;
};

struct Cluster {
  std::vector<ClusterHost> hosts;  ///< One for each agent.
  Layout roles;                    ///< Used only if it is complete.

  bool operator==(const Cluster&) const = default;
};

/// Finds a place for a workload's tasks: in turn on the cluster's roles, or else with servers and
/// workers on different hosts, so that all traffic crosses the network. Without servers, the
/// workers are spread over all hosts, with neighbouring ranks together. Agents with the same entry
/// in `host_of_agent` are on one host. `starting_port`, unless 0, gives the servers their ports, or
/// the workers if there are no servers. With `colocate`, both roles are dealt out over all hosts.
Layout lay_out(const Cluster& cluster, const std::vector<std::string>& host_of_agent,
               std::uint32_t servers, std::uint32_t workers, std::uint16_t starting_port,
               bool colocate = false);

/// Makes each host's ranks neighbours, so that a ring enters it once.
void group_by_host(std::vector<TaskLocation>& ranks, const std::vector<std::string>& host_of_agent);

}  // namespace psbench::bench
