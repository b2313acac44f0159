#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/affinity/topology.h"
#include "psbench/results/fields.h"

namespace psbench::bench {

enum class PinPolicy : std::uint8_t {
  Auto,     ///< Whole cores before SMT siblings, on as few NUMA nodes as will do.
  None,     ///< Left to the scheduler.
  Compact,  ///< SMT siblings before further cores.
  Spread,   ///< Tasks take the NUMA nodes in turn.
};

/// What one task needs.
struct Demand {
  std::uint32_t threads = 1;
  std::vector<int> only;  ///< The user's CPU list for its role, if any. Applies to any policy.
  std::vector<int> near;  ///< CPUs beside its device, preferred while any is free.
};

/// A CPU and a memory node for each thread of a task; empty if it is not pinned.
struct Placement {
  std::vector<int> cpus;
  std::vector<int> nodes;
  PSBENCH_FIELDS(cpus, nodes)
};

struct PinPlan {
  std::vector<Placement> tasks;
  bool core_for_each_thread = true;
  std::optional<std::string> note;  ///< Says so, if there is not.
};

/// Places the busy threads of one host's tasks. Throws UsageError for a listed CPU that is not
/// among `cpus`. `quota` is the cgroup's limit, in CPUs.
PinPlan plan_pinning(const std::vector<Cpu>& cpus, const std::vector<Demand>& demands,
                     PinPolicy policy, std::optional<double> quota = std::nullopt);

/// Picks a device for the task with this index, given the CPUs beside each. Tasks take turns
/// among the devices beside their own CPUs (`only`, if any), or among all if none is.
std::size_t choose_device(const std::vector<std::vector<int>>& cpus_near,
                          const std::vector<int>& only, std::uint32_t task_index);

std::uint32_t count_cores(const std::vector<Cpu>& cpus);

}  // namespace psbench::bench
