#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/bench/machine/topology.h"

namespace psbench::bench {

enum class PinPolicy : std::uint8_t {
  Auto,     ///< Whole cores before SMT siblings, on as few NUMA nodes as possible.
  None,     ///< Left to the scheduler.
  Compact,  ///< SMT siblings before further cores.
  Spread,   ///< Tasks take the NUMA nodes in turn.
};

enum class WaitPolicy : std::uint8_t { Auto, Spin, Block };

/// What one task needs.
struct CpuDemand {
  std::uint32_t threads = 1;
  std::vector<int> only;  ///< The user's CPU list for its role, if any. Applies to any policy.
  std::vector<int> near;  ///< The CPUs local to its device, preferred while any is free.
  /// The ids of each thread's links. Two threads that have the same id are its two ends.
  std::vector<std::vector<std::uint64_t>> links;
};

/// A CPU and a memory node for each thread of a task; empty if it is not pinned.
struct CpuBinding {
  std::vector<int> cpus;
  std::vector<int> nodes;
  std::uint32_t threads = 0;
  PSBENCH_FIELDS(cpus, nodes, threads)
};

struct PinPlan {
  std::vector<CpuBinding> tasks;
  bool core_for_each_thread = true;
  /// There are more than two threads for each core, so one that wakes should not preempt another.
  bool crowded = false;
  std::optional<std::string> note;  ///< The reason, if some thread has no core of its own.
};

/// Places the busy threads of one host's tasks. Throws UsageError for a listed CPU that is not
/// among `cpus`. `quota` is the cgroup's limit, in CPUs.
PinPlan plan_pinning(const std::vector<Cpu>& cpus, const std::vector<CpuDemand>& demands,
                     PinPolicy policy, std::optional<double> quota = std::nullopt);

std::uint32_t count_cores(const std::vector<Cpu>& cpus);

/// Gives the calling thread the policy SCHED_BATCH, unless the user has chosen one. When it wakes,
/// the thread that has its core can then finish what is in that core's cache. Returns whether it
/// did.
bool stop_preempting_others();

}  // namespace psbench::bench
