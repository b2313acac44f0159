#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

TaskPlan Pattern::plan(TaskId task, Detail detail) const {
  const std::vector<TaskId> tasks = workload_.tasks();
  const auto first_worker = tasks.begin() + workload_.servers;
  PlanBuilder builder(workload_, task, detail);
  build(builder, {{tasks.begin(), first_worker}, task}, {{first_worker, tasks.end()}, task});
  return std::move(builder).finish();
}

}  // namespace psbench::bench
