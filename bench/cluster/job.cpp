#include "psbench/bench/cluster/job.h"

#include <fmt/format.h>

#include "psbench/bench/error.h"

namespace psbench::bench {

std::vector<TaskId> Job::tasks() const {
  std::vector<TaskId> all;
  all.reserve(workload.servers + workload.workers);
  for (std::uint32_t i = 0; i < workload.servers; ++i) all.push_back({Role::Server, i});
  for (std::uint32_t i = 0; i < workload.workers; ++i) all.push_back({Role::Worker, i});
  return all;
}

TaskDevices Job::devices_of(const Posting& posting, std::size_t position,
                            const HostDevices& devices) const {
  TaskDevices chosen;
  const TaskId task = posting.task;
  if (on_gpu && gpus.empty() && posting.here && posting.gpu) {
    position = *posting.gpu;
    if (position >= devices.gpus.size()) {
      throw UsageError(fmt::format("the cluster file gives {} GPU {}, and its host has only {}",
                                   task.name(), position, devices.gpus.size()));
    }
  }
  if (!devices.gpus.empty()) chosen.gpu = devices.gpus[position % devices.gpus.size()];
  if (devices.nics.empty()) return chosen;
  std::vector<std::vector<int>> cpus_near;
  for (const HostDevice& nic : devices.nics) cpus_near.push_back(nic.cpus_near);
  const std::vector<int>& listed = task.role == Role::Server ? server_cpus : worker_cpus;
  chosen.nic =
      devices.nics[choose_device(cpus_near, on_gpu ? chosen.gpu.cpus_near : listed, task.index)];
  return chosen;
}

PinPlan Job::plan(const std::vector<Posting>& postings, const std::vector<Cpu>& cpus,
                  std::optional<double> quota, const HostDevices& devices) const {
  std::vector<Demand> demands;
  for (const Posting& posting : postings) {
    const TaskId task = posting.task;
    const TaskDevices own = devices_of(posting, demands.size(), devices);
    demands.push_back({.threads = workload.links_of(task.role),
                       .only = task.role == Role::Server ? server_cpus : worker_cpus,
                       .near = on_gpu ? own.gpu.cpus_near : own.nic.cpus_near});
  }
  return plan_pinning(cpus, demands, pin, quota);
}

}  // namespace psbench::bench
