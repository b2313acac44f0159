// Accounts for CPU time: the tasks' own, other processes', steal time, and cgroup throttling.
#pragma once

#include <filesystem>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/results/format/counters.h"

namespace psbench::bench {

/// All times are cumulative, in seconds.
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
    std::string cpus;  ///< Its CPU affinity, such as "0-3,8".
    double running = 0;
    double runnable = 0;  ///< The time that it waited on a run queue.
    PSBENCH_FIELDS(id, cpus, running, runnable)
  };

  std::vector<Cpu> cpus;
  std::vector<Thread> threads;
  PSBENCH_FIELDS(cpus, threads)
};

// `root` is where /proc and /sys are.

CpuSample sample_cpus(const std::vector<int>& pids, const std::filesystem::path& root = "/");

/// The increase between two samples, for the CPUs and threads that are in both.
CpuSample spent_between(const CpuSample& before, CpuSample after);

/// The "cpu/" counters for the threads in `spent`, over `seconds`. `machine` lists all of psbench's
/// threads under the same kernel, so that they do not count as other processes.
results::Counters cpu_counters(const CpuSample& spent,
                               const std::vector<CpuSample::Thread>& machine, double seconds);

/// The "cgroup/" counters so far.
results::Counters cgroup_counters(const std::filesystem::path& root = "/");

}  // namespace psbench::bench
