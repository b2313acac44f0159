#pragma once

#include <memory>
#include <vector>

#include "psbench/bench/launch/rendezvous.h"

namespace psbench::bench {

/// Agents that connected at a rendezvous. They leave when their connections close.
class ConnectedAgents : public Agents {
 public:
  std::vector<AgentConnection> connections() override {
    std::vector<AgentConnection> all;
    for (const ConnectedAgent& caller : agents_) {
      all.push_back(
          {.channel = caller.channel.get(), .reached_at = caller.address, .absence = absence_});
    }
    return all;
  }

 protected:
  /// Throws LaunchFailure, unless the settings tolerate missing agents and at least one came.
  void tolerate_missing(const std::string& complaint, const RendezvousSettings& settings) {
    if (settings.absences == Absences::Fail || agents_.empty()) throw LaunchFailure(complaint);
    absence_ = complaint;
  }

  std::vector<ConnectedAgent> agents_;  ///< An agent that never connected has no channel.

 private:
  std::string absence_;
};

}  // namespace psbench::bench
