#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/machine/devices.h"
#include "psbench/bench/machine/neighbours.h"
#include "psbench/bench/machine/pinning.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/transport/options.h"

namespace psbench::bench {

/// A task that runs on an agent's CPUs.
struct LocalTask {
  TaskId task;
  std::uint16_t port = 0;
  TaskDevices devices;
  bool here = true;  ///< If false, another agent runs the task, and this one only leaves it CPUs.
  PSBENCH_FIELDS(task, port, devices, here)
};

/// How a host's tasks are reached; see transport::Settings.
struct DataNetwork {
  std::string address;
  std::string interface;
  bool interface_chosen = false;
  bool one_host = true;
  Sharing sharing;
  PSBENCH_FIELDS(address, interface, interface_chosen, one_host, sharing)
};

/// All that is needed to run one repetition of a case.
struct Job {
  Workload workload;
  std::string transport;
  transport::OptionValues options;
  PinPolicy pin = PinPolicy::Auto;
  std::vector<int> server_cpus;
  std::vector<int> worker_cpus;
  WaitPolicy wait = WaitPolicy::Auto;
  std::optional<std::uint32_t> threads;  ///< The user's limit on a task's threads, if any.
  bool cooperative = false;              ///< Whether the transport's links can share a thread.

  bool on_gpu = false;
  std::vector<std::string> gpus;
  double interval_seconds = 0;  ///< If not 0, the tasks report their progress this often.
  PSBENCH_FIELDS(workload, transport, options, pin, server_cpus, worker_cpus, wait, threads,
                 cooperative, on_gpu, gpus, interval_seconds)

  /// An agent can run one job of background traffic beside the one that is measured.
  [[nodiscard]] bool is_background() const { return workload.is_endless(); }

  /// The CPUs that the user has listed for a role, if any.
  [[nodiscard]] const std::vector<int>& cpus_of(Role role) const {
    return role == Role::Server ? server_cpus : worker_cpus;
  }

  /// Returns the number of threads for a task that has this many cores.
  [[nodiscard]] std::uint32_t threads_for(const TaskPlan& task, std::uint32_t cores) const;

  [[nodiscard]] std::vector<CpuDemand> cpu_demands(const std::vector<LocalTask>& local_tasks,
                                                   const std::vector<Cpu>& cpus,
                                                   std::optional<double> quota) const;
  /// Pins the tasks of one host to its CPUs, each near its GPU or NIC.
  [[nodiscard]] PinPlan plan(const std::vector<LocalTask>& local_tasks,
                             const std::vector<Cpu>& cpus, std::optional<double> quota) const {
    return plan_pinning(cpus, cpu_demands(local_tasks, cpus, quota), pin, quota);
  }
};

}  // namespace psbench::bench
