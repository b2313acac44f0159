#include <cmath>

#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/spec/jobs/stages.h"

namespace psbench::bench {
namespace {

constexpr std::uint64_t kTokensInAPage = 16;

// Returns a token's keys, or its values, in one layer on one rank. Ranks that outnumber the heads
// each hold a copy of one, and all hold the whole of a latent.
std::uint64_t bytes_of_an_entry(const GeneratedJob& job) {
  const Transformer& model = job.model;
  const std::uint64_t heads = (model.key_value_heads + job.degrees.tensor - 1) / job.degrees.tensor;
  return (model.latent_size > 0 ? model.latent_size : heads * model.head_size) * job.element_bytes;
}

std::uint64_t bytes_on_a_rank(const GeneratedJob& job, std::uint32_t stage, std::uint64_t tokens) {
  double entries = 0;
  for (const TransformerBlock& layer : layers_of_stage(job, stage))
    entries += static_cast<double>(std::min(tokens, layer.cached_tokens));
  const double bytes =
      entries * (job.model.latent_size > 0 ? 1 : 2) * static_cast<double>(bytes_of_an_entry(job));
  // The builder refuses whatever reaches this limit.
  return static_cast<std::uint64_t>(std::min(bytes, 2.0 * ScheduleBuilder::kMostBytes));
}

}  // namespace

std::uint64_t kv_bytes(const GeneratedJob& job, std::uint64_t tokens) {
  std::uint64_t bytes = 0;
  for (std::uint32_t stage = 0; stage < job.degrees.pipeline; ++stage)
    bytes += bytes_on_a_rank(job, stage, tokens) * job.degrees.tensor;
  return bytes;
}

JobSchedule kv_transfer(const GeneratedJob& job) {
  const Parallelism& degrees = job.degrees;
  if (degrees.data * degrees.sharded * degrees.expert > 1)
    throw UsageError("a KV cache is divided only by tp and pp; drop the other degrees");
  if (kv_bytes(job, 1) == 0) throw UsageError("no layer of the model has a KV cache");
  const std::uint32_t half = degrees.ranks();
  ScheduleBuilder builder(2 * half);
  constexpr const char* kPairs = "kv";  // This names the groups, not the strategy.
  const std::uint32_t pairs = builder.add_groups(kPairs, strided_groups(2 * half, 2, half));
  const std::uint64_t page = kTokensInAPage * bytes_of_an_entry(job);
  const auto add_request = [&](std::uint64_t tokens) {
    for (std::uint32_t stage = 0; stage < degrees.pipeline; ++stage) {
      const std::uint64_t bytes = bytes_on_a_rank(job, stage, tokens);
      builder.select(ranks_from(stage * degrees.tensor, degrees.tensor));
      builder.add({OperationKind::Send, pairs, bytes, 1, page});
      builder.select(ranks_from(half + stage * degrees.tensor, degrees.tensor));
      builder.add({OperationKind::Receive, pairs, bytes, 0, page});
    }
    builder.select(ranks_from(0, 2 * half));
    // A request's time then lasts until its last part has arrived.
    if (half > 1) builder.add({OperationKind::Barrier});
  };
  if (job.requests.empty()) add_request(job.tokens);
  for (const InferenceRequest& request : job.requests) {
    builder.add({.kind = OperationKind::Request,
                 .nanoseconds = static_cast<std::uint64_t>(std::llround(request.seconds * 1e9))});
    add_request(request.tokens);
  }
  std::vector<std::string> notes{fmt::format(
      "a request's cache moves in pages of {} bytes, which land at other offsets than they left",
      page)};
  if (!job.requests.empty())
    notes.emplace_back("each request's whole cache is sent, even where it shares a prefix");
  return {std::move(builder).finish(), notes};
}

}  // namespace psbench::bench
