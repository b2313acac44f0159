#include "psbench/bench/patterns/collectives/collective.h"

#include <fmt/format.h>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

std::uint32_t checked_group_size(const Workload& workload) {
  const std::uint32_t ranks = workload.ranks_in_group();
  const std::uint32_t span = std::max(ranks, 2U) * workload.group_stride;
  if (workload.workers < 2)
    throw UsageError(workload.strategy + " needs at least two ranks; use --workers 2 or more");
  if (workload.group_size == 1) throw UsageError("a group needs two ranks; raise --group-size");
  if (workload.workers % span == 0) return ranks;
  throw UsageError(
      fmt::format("{} ranks do not divide into groups of {} that are {} apart; make --workers a "
                  "multiple of {}, "
                  "or change --group-size or --group-stride",
                  workload.workers, std::max(ranks, 2U), workload.group_stride, span));
}

}  // namespace

Collective::Collective(const Workload& workload, const Strategy& strategy)
    : Pattern(workload),
      traits_(strategy.traits),
      ranks_(checked_group_size(workload)),
      weights_(ranks_, traits_.reduces ? workload.dtype : kernels::DType::Int32) {
  const auto refuse = [&](const char* why) { return UsageError(workload.strategy + why); };
  if (traits_.reduces && workload.op != Op::Add) throw refuse(" always adds; drop --op assign");
  if (workload.in_flight > 1)
    throw refuse(
        " pipelines within one operation; drop --in-flight, which is for push, pull and sendrecv");
  if (workload.chunk_words == 1)
    throw UsageError("--chunk is too small for its data to be verified; use 8 or more");
  if (traits_.reduces && workload.dtype == kernels::DType::BFloat16 &&
      ranks_ > kLargestInBFloat16) {
    throw UsageError(fmt::format(
        "bfloat16 sums stay exact for at most {} ranks; lower --workers, or use --dtype float32",
        kLargestInBFloat16));
  }
}

void Collective::build(PlanBuilder& plan, const Group& /*servers*/, const Group& workers) const {
  const Group ranks = workers.split(ranks_, workload_.group_stride);
  for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
    Operation operation(plan, workload_, stream);
    build_stream(plan, operation, ranks, stream);
    operation.end();
  }
}

// Data that is only copied can use every bit, whatever its type.
kernels::TestValues Collective::test_data() const {
  if (!traits_.reduces) return {};
  return {.dtype = workload_.dtype, .shift = hash_shift_for(workload_.dtype, weights_.heaviest())};
}

Shard Collective::unique_to(TaskId task, Shard shard) const {
  shard.origin += task.index * (workload_.words | 1U);
  return shard;
}

}  // namespace psbench::bench
