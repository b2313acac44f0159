#pragma once

#include <memory>
#include <vector>

#include "psbench/bench/launch/meeting.h"

namespace psbench::bench {

/// Agents that came to a meeting. They leave when their connections close.
class CalledAgents : public Agents {
 public:
  std::vector<AgentLine> lines() override {
    std::vector<AgentLine> all;
    for (const Caller& caller : callers_)
      all.push_back({.channel = caller.channel.get(), .reached_at = caller.address});
    return all;
  }

 protected:
  std::vector<Caller> callers_;
};

}  // namespace psbench::bench
