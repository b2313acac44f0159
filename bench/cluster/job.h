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

  /// Places some of the tasks on one host's CPUs.
  [[nodiscard]] PinPlan plan(const std::vector<TaskId>& tasks, const std::vector<Cpu>& cpus,
                             std::optional<double> quota) const;
};

}  // namespace psbench::bench
