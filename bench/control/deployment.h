#pragma once

#include <vector>

#include "psbench/bench/control/layout.h"
#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

struct Deployment {
  Job job;
  Layout layout;
  std::vector<protocol::Probed> probe_by_agent;

  /// Each task's GPU and NIC, in the order of the workload's tasks. Agents on one machine share its
  /// devices out, however their launcher has bound them. Throws UsageError.
  [[nodiscard]] std::vector<TaskDevices> devices(
      const std::vector<protocol::Welcome>& agent_infos) const;
};

}  // namespace psbench::bench
