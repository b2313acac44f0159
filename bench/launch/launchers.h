// The ways to start agents. Each may throw LaunchFailure or Interrupted.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/control/agents.h"
#include "psbench/bench/launch/cluster.h"
#include "psbench/bench/launch/rendezvous.h"
#include "psbench/bench/launch/serve/handshake.h"

namespace psbench::bench {

/// Starts one agent on this host.
std::unique_ptr<Agents> launch_local_agent();

struct SshSettings {
  std::optional<std::string> command;  ///< The user's replacement for `ssh`, run by the shell.
  std::string program;                 ///< The path of psbench on the hosts.
  bool copy = false;
  bool tunnel = false;
  double start_seconds = 0;
  Absences absences = Absences::Fail;
};

/// Starts one agent on each host.
std::unique_ptr<Agents> launch_over_ssh(const std::vector<ClusterHost>& hosts,
                                        const SshSettings& settings);

/// Waits for agents that something else has started. With `join`, it also starts one on this host,
/// which comes first.
std::unique_ptr<Agents> await_agents(const std::vector<ClusterHost>& hosts, bool join,
                                     const RendezvousSettings& settings);

struct ConnectSettings {
  serving::HostAndPort server;
  std::string secret;
  double seconds = 0;  ///< How long the server may take to answer.
};

constexpr std::size_t kClientAgent = 0;
constexpr std::size_t kServerAgent = 1;

/// Starts an agent on this host, and has `psbench serve` start one on its own.
std::unique_ptr<Agents> connect_to_server(const ConnectSettings& settings);

/// The most that the tasks under one agent need.
struct AgentNeeds {
  std::uint64_t memory_bytes = 0;
  std::uint32_t cpus = 1;
};

/// Submits one HTCondor job for each agent. `submit_lines` are added to the submit description.
std::unique_ptr<Agents> launch_on_condor(std::size_t jobs, const AgentNeeds& needs,
                                         const std::vector<std::string>& submit_lines,
                                         RendezvousSettings settings);

}  // namespace psbench::bench
