#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

/// Where one task runs.
struct TaskLocation {
  std::size_t agent = 0;   ///< The index of the task's agent.
  std::uint16_t port = 0;  ///< The port to listen on; 0 means any.
  /// The indexes of the task's devices on its host. If they are empty, psbench chooses.
  std::optional<std::uint32_t> gpu;
  std::optional<std::uint32_t> nic;

  bool operator==(const TaskLocation&) const = default;
};

struct Layout {
  std::vector<TaskLocation> servers;
  std::vector<TaskLocation> workers;

  [[nodiscard]] const TaskLocation& location_of(TaskId task) const {
    return (task.role == Role::Server ? servers : workers).at(task.index);
  }
  /// Whether both roles have locations.
  [[nodiscard]] bool complete() const { return !servers.empty() && !workers.empty(); }

  bool operator==(const Layout&) const = default;
};

}  // namespace psbench::bench
