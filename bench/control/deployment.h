#pragma once

#include <vector>

#include "psbench/bench/control/layout.h"
#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

struct Deployment {
  Job job;
  Layout layout;
  std::vector<protocol::Probed> probe_by_agent;
  /// If a study has chosen the devices itself, they are here, in the order of the workload's tasks.
  std::vector<TaskDevices> given_devices;
  /// The other job of a case with background traffic. Its CPUs stay free even while it is not run.
  const Deployment* beside = nullptr;

  /// Returns each task's GPU and up to `most_nics` NICs, in the order of the workload's tasks.
  /// Agents on one machine divide its devices between them, however their launcher has bound them.
  /// Throws UsageError.
  [[nodiscard]] std::vector<TaskDevices> devices(const std::vector<protocol::Welcome>& agent_infos,
                                                 std::size_t most_nics) const;
};

}  // namespace psbench::bench
