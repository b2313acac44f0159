#include "psbench/bench/control/job.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace psbench::bench {

std::uint32_t Job::threads_for(const TaskPlan& task, std::uint32_t cores) const {
  const auto links = static_cast<std::uint32_t>(task.links.size());
  if (!cooperative) return links;
  if (threads) return std::min(*threads, links);
  // A thread has one GPU stream, on which a pipeline's copies in and out could not overlap.
  return std::clamp(cores, 1U, on_gpu ? links : task.pipelines);
}

std::vector<CpuDemand> Job::cpu_demands(const std::vector<LocalTask>& local_tasks,
                                        const std::vector<Cpu>& cpus,
                                        std::optional<double> quota) const {
  // Often only one role is busy at a time, so each role divides all of the cores among its tasks.
  const auto cores_for = [&](Role role) {
    double cores =
        cpus_of(role).empty() ? count_cores(cpus) : static_cast<double>(cpus_of(role).size());
    if (quota) cores = std::min(cores, std::ceil(*quota));
    const auto tasks = std::count_if(local_tasks.begin(), local_tasks.end(),
                                     [&](const LocalTask& each) { return each.task.role == role; });
    return static_cast<std::uint32_t>(cores / std::max(1.0, static_cast<double>(tasks)));
  };
  const std::map<Role, std::uint32_t> cores{{Role::Server, cores_for(Role::Server)},
                                            {Role::Worker, cores_for(Role::Worker)}};
  const std::unique_ptr<Pattern> pattern = make_pattern(workload);
  // Each job numbers its own links, and those of two jobs must not be taken for the same.
  const std::uint64_t first_id = is_background() ? 1ULL << 63 : 0;
  std::vector<CpuDemand> demands;
  for (const LocalTask& local_task : local_tasks) {
    const TaskId task = local_task.task;
    const TaskPlan planned = pattern->plan(task);
    CpuDemand demand{.threads = threads_for(planned, cores.at(task.role)),
                     .only = cpus_of(task.role),
                     .near = local_task.devices.cpus_near()};
    demand.links.resize(demand.threads);
    for (std::uint32_t link = 0; link < planned.links.size(); ++link)
      demand.links[planned.thread_of(link, demand.threads)].push_back(first_id +
                                                                      planned.links[link].id);
    demands.push_back(std::move(demand));
  }
  return demands;
}

}  // namespace psbench::bench
