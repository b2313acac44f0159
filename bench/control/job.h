#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/machine/devices.h"
#include "psbench/bench/machine/pinning.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/transport/options.h"

namespace psbench::bench {

/// A task that runs on an agent's CPUs.
struct LocalTask {
  TaskId task;
  std::uint16_t port = 0;
  TaskDevices devices;
  bool here = true;  ///< Or else under another agent, and only to be left room for.
  PSBENCH_FIELDS(task, port, devices, here)
};

/// How a host's tasks are reached; see transport::Settings.
struct DataNetwork {
  std::string address;
  std::string interface;
  bool interface_chosen = false;
  bool one_host = true;
  PSBENCH_FIELDS(address, interface, interface_chosen, one_host)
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
  std::optional<std::uint32_t> threads;  ///< The most for a task, if the user has said.
  bool cooperative = false;              ///< Whether the transport's links can share a thread.

  bool on_gpu = false;
  std::vector<std::string> gpus;
  PSBENCH_FIELDS(workload, transport, options, pin, server_cpus, worker_cpus, wait, threads,
                 cooperative, on_gpu, gpus)

  /// The CPUs that the user has listed for a role, if any.
  [[nodiscard]] const std::vector<int>& cpus_of(Role role) const {
    return role == Role::Server ? server_cpus : worker_cpus;
  }

  /// For a task that can count on this many cores.
  [[nodiscard]] std::uint32_t threads_for(const TaskPlan& task, std::uint32_t cores) const;

  /// Places some of the tasks on one host's CPUs, each beside its device.
  [[nodiscard]] PinPlan plan(const std::vector<LocalTask>& local_tasks,
                             const std::vector<Cpu>& cpus, std::optional<double> quota) const;
};

}  // namespace psbench::bench
