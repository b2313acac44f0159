// One step of Megatron-style training, with the one-forward-one-backward pipeline schedule.
#include <cmath>
#include <numeric>
#include <optional>

#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/spec/jobs/routing.h"
#include "psbench/bench/spec/jobs/stages.h"

namespace psbench::bench {
namespace {

constexpr std::uint64_t kGradientBytes = 4;

// The ranks that hold the same parameters. Some shard them, and the rest hold further copies.
struct Replicas {
  std::optional<std::uint32_t> sharding_groups;
  std::uint32_t shards = 1;
  std::optional<std::uint32_t> copying_groups;
};

class TrainingStep {
 public:
  explicit TrainingStep(const GeneratedJob& job)
      : job_(job),
        degrees_(job.degrees),
        builder_(degrees_.ranks()),
        activation_(job.tokens * job.model.hidden * job.element_bytes),
        tensor_groups_(groups("tp", degrees_.tensor, 1)),
        pipeline_groups_(groups("pp", degrees_.pipeline, degrees_.ranks_in_stage())),
        dense_(replicas("dp", degrees_.tensor)) {
    if (degrees_.expert == 1) return;
    const std::uint32_t expert_groups = groups("ep", degrees_.expert, 1).value_or(0);
    std::vector<std::uint64_t> bytes;
    for (const double chosen : Routing(job).chosen_experts)
      bytes.push_back(std::llround(chosen * static_cast<double>(activation_) / degrees_.tensor));
    exchanges_ = {all_to_all_of(bytes, expert_groups, false),
                  all_to_all_of(bytes, expert_groups, true)};
    experts_ = replicas("dp.experts", degrees_.expert);
  }

  Schedule make() && {
    for (stage_ = 0; stage_ < degrees_.pipeline; ++stage_) {
      builder_.select(ranks_from(stage_ * degrees_.ranks_in_stage(), degrees_.ranks_in_stage()));
      find_blocks();
      const std::uint32_t batches = job_.micro_batches;
      const std::uint32_t ahead = std::min(degrees_.pipeline - stage_ - 1, batches);
      for (std::uint32_t batch = 0; batch < batches + ahead; ++batch) {
        if (batch < batches) forward(batch);
        if (batch >= ahead) backward(batch - ahead);
      }
      reduce_gradients(dense_, &TrainingStep::dense_parameters);
      reduce_gradients(experts_, &TrainingStep::expert_parameters);
    }
    return std::move(builder_).finish();
  }

 private:
  using Parameters = std::uint64_t (TrainingStep::*)(const TransformerBlock&) const;

  std::optional<std::uint32_t> groups(const std::string& name, std::uint32_t size,
                                      std::uint32_t stride) {
    if (size == 1) return std::nullopt;
    return builder_.add_groups(name, strided_groups(degrees_.ranks(), size, stride));
  }

  // The parameters are spread over `stride` neighbouring ranks of a stage.
  Replicas replicas(const std::string& name, std::uint32_t stride) {
    const std::uint32_t count = degrees_.ranks_in_stage() / stride;
    const std::uint32_t shards = degrees_.sharded == 1 ? 1 : count / std::gcd(count, degrees_.data);
    return {groups(shards == count ? name : name + ".shards", shards, stride), shards,
            groups(name, count / shards, stride * shards)};
  }

  // With tied embeddings, the last stage holds a copy of the first stage's.
  void find_blocks() {
    blocks_.clear();
    if (stage_ == 0) blocks_.push_back(&job_.model.embedding);
    for (const TransformerBlock& layer : layers_of_stage(job_, stage_)) blocks_.push_back(&layer);
    if (!is_last_stage()) return;
    if (stage_ > 0 && job_.model.tied_embeddings) blocks_.push_back(&job_.model.embedding);
    blocks_.push_back(&job_.model.head);
  }

  [[nodiscard]] bool is_last_stage() const { return stage_ + 1 == degrees_.pipeline; }
  [[nodiscard]] std::uint64_t dense_parameters(const TransformerBlock& block) const {
    return (block.divided + (degrees_.expert == 1 ? block.routed : 0)) / degrees_.tensor +
           block.replicated;
  }
  [[nodiscard]] std::uint64_t expert_parameters(const TransformerBlock& block) const {
    return degrees_.expert == 1 ? 0 : block.routed / degrees_.expert;
  }

  void add(OperationKind kind, std::optional<std::uint32_t> groups, std::uint64_t bytes,
           std::uint32_t peer = 0) {
    if (groups && bytes > 0) builder_.add({kind, *groups, bytes, peer});
  }

  void add_for_shards(OperationKind kind, const TransformerBlock& block, std::uint64_t each) {
    add(kind, dense_.sharding_groups, each * dense_parameters(block));
    add(kind, experts_.sharding_groups, each * expert_parameters(block));
  }

  // A layer has an all-reduce after its attention, and one after its MLP or its experts.
  void pass_through(const TransformerBlock& block) {
    if (&block == &job_.model.embedding || &block == &job_.model.head) return;
    add(OperationKind::AllReduce, tensor_groups_, activation_);
    for (std::size_t i = 0; block.routed > 0 && i < exchanges_.size(); ++i)
      builder_.add(exchanges_[i]);
    add(OperationKind::AllReduce, tensor_groups_, activation_);
  }

  void forward(std::uint32_t batch) {
    if (stage_ > 0) add(OperationKind::Receive, pipeline_groups_, activation_, stage_ - 1);
    for (const TransformerBlock* block : blocks_) {
      if (batch == 0) add_for_shards(OperationKind::AllGather, *block, job_.element_bytes);
      pass_through(*block);
    }
    if (!is_last_stage()) add(OperationKind::Send, pipeline_groups_, activation_, stage_ + 1);
  }

  void backward(std::uint32_t batch) {
    if (!is_last_stage()) add(OperationKind::Receive, pipeline_groups_, activation_, stage_ + 1);
    for (std::size_t index = blocks_.size(); index-- > 0;) {
      const TransformerBlock& block = *blocks_[index];
      if (batch == 0) add_for_shards(OperationKind::AllGather, block, job_.element_bytes);
      pass_through(block);
      if (batch + 1 == job_.micro_batches)
        add_for_shards(OperationKind::ReduceScatter, block, kGradientBytes);
    }
    if (stage_ > 0) add(OperationKind::Send, pipeline_groups_, activation_, stage_ - 1);
  }

  // Megatron's buckets hold 40 million parameters, or a million for each replica.
  void reduce_gradients(const Replicas& holders, Parameters parameters_of) {
    const std::uint64_t bucket = 1'000'000ULL * std::max(40U, degrees_.data);
    std::uint64_t left = 0;
    for (const TransformerBlock* block : blocks_) left += (this->*parameters_of)(*block);
    for (left /= holders.shards; left > 0; left -= std::min(left, bucket))
      add(OperationKind::AllReduce, holders.copying_groups,
          kGradientBytes * std::min(left, bucket));
  }

  const GeneratedJob& job_;
  Parallelism degrees_;
  ScheduleBuilder builder_;
  std::uint64_t activation_;
  std::optional<std::uint32_t> tensor_groups_;
  std::optional<std::uint32_t> pipeline_groups_;
  Replicas dense_;
  Replicas experts_;
  std::vector<ScheduledOperation> exchanges_;  // An expert layer's dispatch and its combine.
  std::uint32_t stage_ = 0;
  std::vector<const TransformerBlock*> blocks_;
};

}  // namespace

JobSchedule training_step(const GeneratedJob& job) {
  std::vector<std::string> notes{
      fmt::format("the step has {} micro-batch{} of {} tokens, and no compute", job.micro_batches,
                  job.micro_batches == 1 ? "" : "es", job.tokens)};
  if (job.degrees.sharded > 1 && job.micro_batches > 1) {
    notes.emplace_back(
        "sharded parameters are gathered twice in a step; a job that frees them after each "
        "micro-batch gathers them twice for each");
  }
  return {TrainingStep(job).make(), notes};
}

}  // namespace psbench::bench
