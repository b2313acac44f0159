// Who had the CPUs: the tasks, other processes, the hypervisor, or by a quota nobody.
#pragma once

#include <filesystem>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/results/format/counters.h"

namespace psbench::bench {

/// All times are seconds so far.
struct CpuSample {
  struct Cpu {
    int id = 0;
    double processes = 0;
    double interrupts = 0;
    double steal = 0;
    PSBENCH_FIELDS(id, processes, interrupts, steal)
  };
  struct Thread {
    int id = 0;
    std::string cpus;  ///< Where it may run, as "0-3,8".
    double running = 0;
    double runnable = 0;  ///< And not running.
    PSBENCH_FIELDS(id, cpus, running, runnable)
  };

  std::vector<Cpu> cpus;
  std::vector<Thread> threads;
  PSBENCH_FIELDS(cpus, threads)
};

// `root` is where /proc and /sys are.

CpuSample sample_cpus(const std::vector<int>& pids, const std::filesystem::path& root = "/");

/// The growth, for the CPUs and threads that are in both.
CpuSample spent_between(const CpuSample& before, CpuSample after);

/// The "cpu/" counters for the threads in `spent`, over that many seconds. `machine` has all of
/// psbench's threads under the same kernel, which are no neighbours.
results::Counters cpu_counters(const CpuSample& spent,
                               const std::vector<CpuSample::Thread>& machine, double seconds);

/// The "cgroup/" counters so far.
results::Counters cgroup_counters(const std::filesystem::path& root = "/");

}  // namespace psbench::bench
