#pragma once

#include <string>
#include <vector>

#include "psbench/bench/cluster/channel.h"

namespace psbench::bench {

/// Running agents, one for each host. Destroying this ends them and their tasks.
class Agents {
 public:
  virtual ~Agents() = default;
  [[nodiscard]] virtual std::vector<Channel*> channels() = 0;
};

/// One agent, on this host.
std::unique_ptr<Agents> launch_local_agent();

}  // namespace psbench::bench
