#pragma once

#include <string>
#include <vector>

#include "psbench/bench/control/agents.h"
#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

/// Chooses, for each agent, the address at which its peers reach it. The first rule that applies
/// wins: its entry of `interfaces` (a name or a network); loopback if all are on one host; the
/// address that is known to work for control. Throws UsageError if a host has none. If its link is
/// down, this throws LaunchFailure, or leaves the address empty where absences are tolerated.
std::vector<Interface> choose_data_addresses(const std::vector<protocol::Welcome>& agent_infos,
                                             const std::vector<std::string>& interfaces,
                                             Absences absences);

inline const Interface kLoopback{"lo", "127.0.0.1", 8};

}  // namespace psbench::bench
