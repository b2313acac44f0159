#include <fmt/format.h>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/collectives/algorithm.h"
#include "psbench/bench/patterns/factories.h"

namespace psbench::bench {
namespace {

Strategy collective(const char* name, results::PatternTraits traits,
                    MakePattern* make = make_vector_collective) {
  Strategy strategy{name, make, traits};
  for (const Algorithm* algorithm : algorithms()) {
    if (algorithm->can_do(traits)) strategy.algorithms.emplace_back(algorithm->name);
  }
  return strategy;
}

}  // namespace

const std::vector<Strategy>& strategies() {
  static const std::vector<Strategy> all{
      {.name = "push", .make = make_parameter_server, .traits = {.pushes = true}, .overlaps = true},
      {.name = "pull", .make = make_parameter_server, .traits = {.reads = true}, .overlaps = true},
      {"both", make_parameter_server, {.pushes = true, .reads = true}},
      collective("allreduce", {.reduces = true, .whole_vector = true}),
      collective("reduce-scatter", {.reduces = true}),
      collective("allgather", {}),
      collective("broadcast", {.rooted = true, .whole_vector = true}),
      {"alltoall", make_alltoall, {}, {kDirect.name}, "alltoallv"},
      {"alltoallv", make_alltoallv, {}, {kDirect.name}, "alltoallv"},
      {.name = "sendrecv",
       .make = make_sendrecv,
       .traits = {.whole_vector = true},
       .algorithms = {kDirect.name},
       .overlaps = true},
      collective("hybrid", {.pushes = true, .reads = true, .reduces = true, .whole_vector = true},
                 make_hybrid),
      {.name = "replay", .make = make_schedule, .source = ScheduleSource::File},
      {.name = "train", .make = make_schedule, .source = ScheduleSource::Training},
      {.name = "moe", .make = make_schedule, .source = ScheduleSource::Experts},
      {.name = "kv", .make = make_schedule, .source = ScheduleSource::KvCache},
      {.name = kPairsStrategy, .make = make_pairs, .traits = {.pushes = true}, .offered = false},
  };
  return all;
}

const Strategy& find_strategy(const std::string& name) {
  for (const Strategy& strategy : strategies()) {
    if (strategy.name == name) return strategy;
  }
  throw UsageError(fmt::format("unknown strategy '{}'", name));
}

TaskPlan Pattern::plan(TaskId task, Detail detail) const {
  const std::vector<TaskId> tasks = workload_.tasks();
  const auto first_worker = tasks.begin() + workload_.servers;
  PlanBuilder builder(workload_, task, detail);
  build(builder, {{tasks.begin(), first_worker}, task}, {{first_worker, tasks.end()}, task});
  return std::move(builder).finish();
}

std::unique_ptr<Pattern> make_pattern(const Workload& workload) {
  const Strategy& strategy = find_strategy(workload.strategy);
  return strategy.make(workload, strategy);
}

}  // namespace psbench::bench
