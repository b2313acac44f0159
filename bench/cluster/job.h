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

/// A task that runs on an agent's CPUs.
struct Posting {
  TaskId task;
  std::uint16_t port = 0;
  std::optional<std::uint32_t> gpu;
  bool here = true;  ///< Or else under another agent, and only to be left room for.
  PSBENCH_FIELDS(task, port, gpu, here)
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

  bool on_gpu = false;
  std::vector<std::string> gpus;
  PSBENCH_FIELDS(workload, transport, options, pin, server_cpus, worker_cpus, wait, on_gpu, gpus)

  /// Servers first.
  [[nodiscard]] std::vector<TaskId> tasks() const;

  /// Tasks that were given no GPU take them in turn, by their position on the host. All take a NIC
  /// near their GPU or CPUs.
  [[nodiscard]] TaskDevices devices_of(const Posting& posting, std::size_t position,
                                       const HostDevices& devices) const;

  /// Places some of the tasks on one host's CPUs, each beside its device.
  [[nodiscard]] PinPlan plan(const std::vector<Posting>& postings, const std::vector<Cpu>& cpus,
                             std::optional<double> quota, const HostDevices& devices = {}) const;
};

}  // namespace psbench::bench
