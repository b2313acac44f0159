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
  PSBENCH_FIELDS(workload, transport, options, pin, server_cpus, worker_cpus, wait, starting_port)

  /// Servers first.
  [[nodiscard]] std::vector<TaskId> tasks() const;

  /// The task's among a host's devices; a nameless one if there are none.
  [[nodiscard]] HostDevice device_of(TaskId task, const std::vector<HostDevice>& devices) const;

  /// Places some of the tasks on one host's CPUs, each beside its device.
  [[nodiscard]] PinPlan plan(const std::vector<TaskId>& tasks, const std::vector<Cpu>& cpus,
                             std::optional<double> quota,
                             const std::vector<HostDevice>& devices = {}) const;
};

}  // namespace psbench::bench
