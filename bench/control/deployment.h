#pragma once

#include <vector>

#include "psbench/bench/control/layout.h"
#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

struct Deployment {
  Job job;
  Layout layout;
  std::vector<protocol::Probed> probe_by_agent;

  /// Returns each task's GPU and NIC, in the order of the workload's tasks. Agents on one machine
  /// divide its devices between them, however their launcher has bound them. Throws UsageError.
  [[nodiscard]] std::vector<TaskDevices> devices(
      const std::vector<protocol::Welcome>& agent_infos) const;
};

}  // namespace psbench::bench
