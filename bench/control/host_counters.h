#pragma once

#include <vector>

#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

/// What one agent counted before and after a timed part.
struct AgentCounts {
  const protocol::Welcome* agent = nullptr;
  protocol::Counted before;
  protocol::Counted after;
};

/// Each host's counters, including its tasks' own, keyed by the host's name.
std::map<std::string, results::Counters> counters_by_host(
    const std::vector<AgentCounts>& agents, const std::vector<protocol::Report>& reports);

}  // namespace psbench::bench
