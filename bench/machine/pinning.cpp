#include "psbench/bench/machine/pinning.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <tuple>

#include "psbench/base/errors.h"
#include "psbench/base/units.h"

namespace psbench::bench {
namespace {

bool listed(const std::vector<int>& list, int cpu) {
  return std::find(list.begin(), list.end(), cpu) != list.end();
}

std::vector<Cpu> allowed_cpus(const std::vector<Cpu>& cpus, const std::vector<int>& only) {
  if (only.empty()) return cpus;
  std::vector<int> usable;
  std::vector<Cpu> allowed;
  for (const Cpu& cpu : cpus) {
    usable.push_back(cpu.id);
    if (listed(only, cpu.id)) allowed.push_back(cpu);
  }
  std::sort(usable.begin(), usable.end());
  for (const int id : only) {
    if (!listed(usable, id)) {
      throw UsageError(fmt::format("CPU {} is not available to this process; choose from {}", id,
                                   format_list(usable)));
    }
  }
  return allowed;
}

// Hands out CPUs one thread at a time, always the least loaded.
class CpuAllocator {
 public:
  explicit CpuAllocator(PinPolicy policy) : policy_(policy) {}

  CpuBinding place(const std::vector<Cpu>& allowed, const CpuDemand& demand) {
    const std::set<int> near(demand.near.begin(), demand.near.end());
    const int home = home_node(allowed, demand.threads, near);
    const auto rank = [&](const Cpu& cpu) {
      const int sharing = policy_ == PinPolicy::Compact ? 0 : on_core_[cpu.core];
      return std::tuple(on_cpu_[cpu.id], sharing, !near.contains(cpu.id), cpu.node != home);
    };
    CpuBinding binding;
    for (std::uint32_t thread = 0; thread < demand.threads; ++thread) {
      const Cpu& best =
          *std::min_element(allowed.begin(), allowed.end(),
                            [&](const Cpu& a, const Cpu& b) { return rank(a) < rank(b); });
      ++on_cpu_[best.id];
      ++on_node_[best.node];
      shares_a_core_ = ++on_core_[best.core] > 1 || shares_a_core_;
      binding.cpus.push_back(best.id);
      binding.nodes.push_back(best.node);
    }
    return binding;
  }

  [[nodiscard]] bool shares_a_core() const { return shares_a_core_; }

 private:
  // A server's threads share its shard, so a task stays on one node where it can.
  int home_node(const std::vector<Cpu>& allowed, std::uint32_t threads, const std::set<int>& near) {
    std::map<int, std::set<int>> room;
    for (const Cpu& cpu : allowed) {
      if (policy_ == PinPolicy::Compact) {
        if (on_cpu_[cpu.id] == 0) room[cpu.node].insert(cpu.id);
      } else if (on_core_[cpu.core] == 0) {
        room[cpu.node].insert(cpu.core);
      }
    }
    const auto rank = [&](const Cpu& cpu) {
      const std::size_t lacking = threads - std::min<std::size_t>(threads, room[cpu.node].size());
      return std::tuple(!near.contains(cpu.id),
                        policy_ == PinPolicy::Spread ? on_node_[cpu.node] : 0, lacking);
    };
    return std::min_element(allowed.begin(), allowed.end(),
                            [&](const Cpu& a, const Cpu& b) { return rank(a) < rank(b); })
        ->node;
  }

  PinPolicy policy_;
  std::map<int, int> on_cpu_;
  std::map<int, int> on_core_;
  std::map<int, int> on_node_;
  bool shares_a_core_ = false;
};

// Reorders each task's CPUs, so that threads which must share a core are the ends of the same
// links. One end then wakes the other without an interrupt, and finds the kernel's buffers in its
// cache.
void pair_link_ends(const std::vector<CpuDemand>& demands, std::vector<CpuBinding>& tasks) {
  std::map<std::uint64_t, int> cpu_of_link;
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    std::vector<int>& cpus = tasks[task].cpus;
    const auto& links = demands[task].links;
    for (std::size_t thread = 0; thread < std::min(cpus.size(), links.size()); ++thread) {
      std::map<int, int> peers_on;
      for (const std::uint64_t link : links[thread]) {
        if (cpu_of_link.contains(link)) ++peers_on[cpu_of_link[link]];
      }
      const auto free = std::span(cpus).subspan(thread);
      const std::size_t best =
          thread + (std::ranges::max_element(free, {}, [&](int cpu) { return peers_on[cpu]; }) -
                    free.begin());
      std::swap(cpus[thread], cpus[best]);
      std::swap(tasks[task].nodes[thread], tasks[task].nodes[best]);
      for (const std::uint64_t link : links[thread]) cpu_of_link[link] = cpus[thread];
    }
  }
}

}  // namespace

std::uint32_t count_cores(const std::vector<Cpu>& cpus) {
  std::set<int> cores;
  for (const Cpu& cpu : cpus) cores.insert(cpu.core);
  return static_cast<std::uint32_t>(cores.size());
}

bool stop_preempting_others() {
  const sched_param no_priority{};
  return ::sched_getscheduler(0) == SCHED_OTHER &&
         ::sched_setscheduler(0, SCHED_BATCH, &no_priority) == 0;
}

PinPlan plan_pinning(const std::vector<Cpu>& cpus, const std::vector<CpuDemand>& demands,
                     PinPolicy policy, std::optional<double> quota) {
  PinPlan plan{.tasks = std::vector<CpuBinding>(demands.size())};
  CpuAllocator allocator(policy);
  // Tasks with an explicit CPU list choose first, so that the others avoid those CPUs.
  for (const bool with_list : {true, false}) {
    if (!with_list && policy == PinPolicy::None) break;
    for (std::size_t task = 0; task < demands.size(); ++task) {
      const CpuDemand& demand = demands[task];
      if (demand.only.empty() != with_list) {
        plan.tasks[task] = allocator.place(allowed_cpus(cpus, demand.only), demand);
      }
    }
  }

  pair_link_ends(demands, plan.tasks);

  std::uint64_t threads = 0;
  for (std::size_t task = 0; task < demands.size(); ++task)
    threads += plan.tasks[task].threads = demands[task].threads;
  if (const std::uint32_t cores = count_cores(cpus); threads > cores) {
    plan.note = fmt::format("more threads than cores: {} busy threads share {}", threads, cores);
  } else if (quota && static_cast<double>(threads) > *quota) {
    plan.note =
        fmt::format("more threads than cores: {} busy threads share a cgroup quota of {:.3g} CPUs",
                    threads, *quota);
  } else if (allocator.shares_a_core()) {
    plan.note = "the chosen pinning puts several busy threads on one core";
  }
  plan.core_for_each_thread = !plan.note;
  plan.crowded = threads > 2ULL * count_cores(cpus);
  return plan;
}

}  // namespace psbench::bench
