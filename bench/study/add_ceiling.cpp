#include "psbench/bench/study/add_ceiling.h"

#include <algorithm>
#include <set>

namespace psbench::bench {

double measure_add_ceiling(Coordinator& coordinator, const Deployment& deployment,
                           const results::Case& measured) {
  struct Adders {
    std::set<int> cpus;
    std::size_t threads = 0;
    std::uint64_t bytes = 0;
  };
  const Workload& workload = deployment.job.workload;
  const Accounting accounting = make_pattern(workload)->accounting();
  std::map<std::size_t, Adders> by_agent;
  for (std::size_t position = 0; const TaskId id : workload.tasks()) {
    const results::TaskRecord& task = measured.tasks.at(position++);
    if (id.role != accounting.receiver) continue;
    Adders& adders = by_agent[deployment.layout.location_of(id).agent];
    adders.cpus.insert(task.cpus.begin(), task.cpus.end());
    adders.threads += task.thread_cpus.size();
    adders.bytes += task.bytes;
  }
  std::map<std::size_t, protocol::AddTrial> trials;
  for (const auto& [agent, adders] : by_agent) {
    protocol::AddTrial& trial = trials[agent];
    trial = {{adders.cpus.begin(), adders.cpus.end()},
             std::min(adders.bytes, workload.data_bytes({Role::Worker, 0}))};
    trial.cpus.resize(std::min(adders.threads, trial.cpus.size()));
  }
  return coordinator.time_adds(deployment.job, trials) /
         accounting.adds_per_payload_byte.value_or(1);
}

}  // namespace psbench::bench
