#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/affinity/planner.h"
#include "psbench/bench/workload/workload.h"
#include "psbench/transport/options.h"

namespace psbench::bench {

enum class WaitPolicy : std::uint8_t { Auto, Spin, Block };

/// A NIC or GPU of one host.
struct HostDevice {
  std::string name;
  std::vector<int> cpus_near;
  PSBENCH_FIELDS(name, cpus_near)
};

/// What a job may use on one host, as its probe found.
struct HostDevices {
  std::vector<HostDevice> nics;
  std::vector<HostDevice> gpus;
  PSBENCH_FIELDS(nics, gpus)
};

/// Nameless where the task needs none.
struct TaskDevices {
  HostDevice nic;
  HostDevice gpu;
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
  std::uint16_t starting_port = 0;
  bool on_gpu = false;
  std::vector<std::string> gpus;
  PSBENCH_FIELDS(workload, transport, options, pin, server_cpus, worker_cpus, wait, starting_port,
                 on_gpu, gpus)

  /// Servers first.
  [[nodiscard]] std::vector<TaskId> tasks() const;

  /// Tasks take the GPUs in turn, by their position on the host, and a NIC near their GPU or CPUs.
  [[nodiscard]] TaskDevices devices_of(TaskId task, std::size_t position,
                                       const HostDevices& devices) const;

  /// Places some of the tasks on one host's CPUs, each beside its device.
  [[nodiscard]] PinPlan plan(const std::vector<TaskId>& tasks, const std::vector<Cpu>& cpus,
                             std::optional<double> quota, const HostDevices& devices = {}) const;
};

}  // namespace psbench::bench
