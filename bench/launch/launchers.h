// Each gets agents started, and throws LaunchFailure or Interrupted.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/cluster/agents.h"
#include "psbench/bench/launch/meeting.h"
#include "psbench/bench/layout/cluster.h"

namespace psbench::bench {

/// One agent, on this host.
std::unique_ptr<Agents> launch_local_agent();

struct SshSettings {
  std::optional<std::string> command;  ///< The user's own, for the shell.
  std::string program;                 ///< On the hosts.
  bool copy = false;
  bool tunnel = false;
  double start_seconds = 0;
};

/// One agent on each host.
std::unique_ptr<Agents> launch_over_ssh(const std::vector<ClusterHost>& hosts,
                                        const SshSettings& settings);

/// Waits for agents that something else has started. With `join`, one more runs here, and is first.
std::unique_ptr<Agents> await_agents(const std::vector<ClusterHost>& hosts, bool join,
                                     const MeetingSettings& settings);

/// One HTCondor job for each agent. `submit_lines` are added to the submit description.
std::unique_ptr<Agents> launch_on_condor(std::size_t jobs,
                                         const std::vector<std::string>& submit_lines,
                                         MeetingSettings settings);

}  // namespace psbench::bench
