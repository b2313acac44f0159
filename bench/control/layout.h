#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

/// Where one task runs.
struct TaskLocation {
  std::size_t agent = 0;   ///< By its position among the agents.
  std::uint16_t port = 0;  ///< Where it listens; 0 takes any.
  /// By their positions among its host's, if they are not to be chosen.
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
