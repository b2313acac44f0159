#include "psbench/bench/cluster/job.h"

namespace psbench::bench {

std::vector<TaskId> Job::tasks() const {
  std::vector<TaskId> all;
  all.reserve(workload.servers + workload.workers);
  for (std::uint32_t i = 0; i < workload.servers; ++i) all.push_back({Role::Server, i});
  for (std::uint32_t i = 0; i < workload.workers; ++i) all.push_back({Role::Worker, i});
  return all;
}

HostDevice Job::device_of(TaskId task, const std::vector<HostDevice>& devices) const {
  if (devices.empty()) return {};
  std::vector<std::vector<int>> cpus_near;
  for (const HostDevice& device : devices) cpus_near.push_back(device.cpus_near);
  return devices[choose_device(cpus_near, task.role == Role::Server ? server_cpus : worker_cpus,
                               task.index)];
}

PinPlan Job::plan(const std::vector<TaskId>& tasks, const std::vector<Cpu>& cpus,
                  std::optional<double> quota, const std::vector<HostDevice>& devices) const {
  std::vector<Demand> demands;
  demands.reserve(tasks.size());
  for (const TaskId& task : tasks) {
    demands.push_back({.threads = workload.links_of(task.role),
                       .only = task.role == Role::Server ? server_cpus : worker_cpus,
                       .near = device_of(task, devices).cpus_near});
  }
  return plan_pinning(cpus, demands, pin, quota);
}

}  // namespace psbench::bench
