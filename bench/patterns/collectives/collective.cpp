#include "psbench/bench/patterns/collectives/collective.h"

#include <fmt/format.h>

#include "psbench/base/errors.h"

namespace psbench::bench {

Collective::Collective(const Workload& workload)
    : workload_(workload),
      ranks_(workload.workers),
      reduces_(workload.strategy == "allreduce" || workload.strategy == "reduce-scatter" ||
               workload.strategy == "hybrid"),
      gathers_(workload.strategy != "reduce-scatter" && workload.strategy != "alltoall"),
      owners_(workload.strategy == "broadcast" ? 1 : ranks_),
      weights_(ranks_, reduces_ ? workload.dtype : kernels::DType::Int32) {
  const auto refuse = [&](const char* why) { return UsageError(workload.strategy + why); };
  if (ranks_ < 2) throw refuse(" needs at least two ranks; use --workers 2 or more");
  if (reduces_ && workload.op != Op::Add) throw refuse(" always adds; drop --op assign");
  if (workload.in_flight > 1)
    throw refuse(" pipelines within one operation; drop --in-flight, which is for push and pull");
  if (workload.chunk_words == 1)
    throw UsageError("--chunk must hold a stamp and other data; use 8 or more");
  if (reduces_ && workload.dtype == kernels::DType::BFloat16 && ranks_ > kLargestInBFloat16) {
    throw UsageError(fmt::format(
        "bfloat16 sums stay exact for at most {} ranks; lower --workers, or use --dtype float32",
        kLargestInBFloat16));
  }
}

Accounting Collective::accounting() const {
  const double others = (ranks_ - 1.0) / ranks_;
  return {.receiver = Role::Worker,
          .adds_per_payload_byte = reduces_ ? std::optional(others) : std::nullopt,
          .busbw_per_algbw = owners_ == 1 ? 1 : others * (reduces_ && gathers_ ? 2 : 1)};
}

// What is only copied can use every bit, whatever its type.
kernels::TestValues Collective::unit() const {
  if (!reduces_) return {};
  return {.dtype = workload_.dtype, .shift = hash_shift_for(workload_.dtype, weights_.heaviest())};
}

LinkPlan Collective::link_plan(const Seat& seat, const Channel& channel) {
  const bool receives = channel.to == seat.rank;
  return {.id = channel.id,
          .peer = {Role::Worker, receives ? channel.from : channel.to},
          .listens = receives,
          .purpose = channel.purpose,
          .stream = seat.stream,
          .pipeline = seat.stream,
          .outbox = receives ? WindowPlan{} : channel.window,
          .inbox = receives && channel.lands ? channel.window : WindowPlan{},
          .incoming_extent = receives ? channel.window.size : 0,
          .max_payload = std::max<std::uint64_t>(channel.chunk, 1) * kernels::kWordBytes,
          .looks_away = true};
}

Steps Collective::opening(const Seat& seat, std::uint32_t input) const {
  Steps steps;
  if (const auto& late = workload_.straggler; late && late->worker == seat.rank)
    steps = {step::Pause{late->seconds}};
  steps.insert(steps.end(), {step::Stamp{input, 0, input_of(seat.rank)}, step::Post{seat.begun()}});
  return steps;
}

step::Post Collective::done(const Seat& seat) const {
  return {(workload_.sync ? 0 : seat.first_counter) + 1};
}

void Collective::close(const Seat& seat, std::uint64_t links, Steps& steps) const {
  const std::uint64_t posts = links * (workload_.sync ? workload_.streams : 1);
  steps.insert(steps.end(),
               {step::Wait{done(seat).counter, posts, posts}, step::Finish{seat.first_link}});
}

TensorPlan Collective::input_tensor(const Seat& seat, const Shard& shard) {
  return {.name = "input", .shard = shard, .buffer = seat.stream, .link = seat.first_link};
}

Contents Collective::first_input(std::uint32_t rank) const {
  return {.weight = input_of(rank)(0).weight};
}

}  // namespace psbench::bench
