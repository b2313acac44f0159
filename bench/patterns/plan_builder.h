// Builds one task's plan. Every task runs the same pattern code from its own point of view, as the
// ranks of an MPI program do. The builder assigns every number, and makes each step that reads a
// tensor wait for the other links of its pipeline that write it.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "psbench/bench/patterns/plan.h"

namespace psbench::bench {

/// Words [begin, end) of a tensor.
struct TensorRange {
  std::uint32_t tensor = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t offset = 0;  ///< The tensor's place in its buffer, in bytes.
  std::uint32_t copies = 1;
};

struct TensorRef {
  std::uint32_t index = 0;
  TensorPlan plan;

  [[nodiscard]] TensorRange operator[](kernels::Range words) const {
    return {index, words.begin, words.end, plan.offset, plan.copies};
  }
  [[nodiscard]] TensorRange whole() const { return (*this)[{0, plan.shard.words}]; }
};

/// Tensors of one buffer, in order, which a link sends or receives. A payload keeps its offset
/// within them, so both ends of a link must lay theirs out alike.
using TensorSet = std::vector<TensorRef>;

/// It happens once in each round, when all the links that post it have done so.
enum class Event : std::uint32_t {};

constexpr std::uint32_t counter_of(Event event) { return static_cast<std::uint32_t>(event); }

/// What one end of a link carries.
struct LinkRequest {
  TaskId peer;
  bool listens = false;
  const char* purpose = "stream";
  TensorSet outgoing;
  TensorSet incoming;
  bool lands = false;  ///< Whether payloads are written to `incoming`, and not added to a tensor.
  bool needs_progress = false;
  bool needs_copy = false;
};

class PlanBuilder;

/// Appends steps to the program of one of the task's links.
class LinkEnd {
 public:
  LinkEnd(PlanBuilder& builder, std::uint32_t index, Steps Program::* phase = &Program::operation)
      : builder_(&builder), index_(index), phase_(phase) {}

  /// Returns a handle that appends to another phase than the operation.
  [[nodiscard]] LinkEnd during(Steps Program::* phase) const { return {*builder_, index_, phase}; }

  /// The transfers and the copy do nothing for an empty range.
  void send(const TensorRange& source) const;
  void receive(const TensorRange& destination, Arrival arrival, bool checksummed = false) const;
  /// Sets `sum` to `augend` plus the payload. `incoming` is the local twin of what the peer sends.
  void receive_and_add(const TensorRange& incoming, const TensorRef& augend, const TensorRef& sum,
                       Arrival arrival, Swing swing = {}) const;
  void copy(const TensorRange& source, const TensorRef& destination) const;

  /// signal() sends a message without a payload, and await() receives one.
  void signal(MessageKind kind) const { append(step::Signal{kind}); }
  void await(MessageKind kind) const { append(step::Await{kind}); }

  void post(Event event) const;
  /// Waits for the event of the round that is `lag` before the current one.
  void wait(Event event, std::uint32_t lag = 0) const;
  /// Posts the event and waits for it, as a barrier among the links that do so.
  void meet(Event event) const;
  /// Ends an operation that `starter` began. With --sync, all of the task's pipelines end together.
  void finish_operation(LinkEnd starter) const;

  /// Appends a step that needs neither a number nor a wait.
  void append(Step step) const;

 private:
  friend class PlanBuilder;

  void before_reading(const TensorRange& range) const;
  void after_writing(std::uint32_t tensor, const TensorRange& range) const;

  PlanBuilder* builder_;
  std::uint32_t index_;
  Steps Program::* phase_;
};

/// Links that feed each other, and so run on one thread.
struct Pipeline {
  /// The first link that is connected. It allocates, fills and verifies the pipeline's tensors.
  LinkEnd leader;
  std::uint32_t index = 0;
  bool connected = false;
};

struct Buffer {
  std::uint32_t index = 0;
  std::uint32_t link = 0;
  std::uint64_t size = 0;
};

class PlanBuilder {
 public:
  PlanBuilder(const Workload& workload, TaskId task, Detail detail);

  [[nodiscard]] TaskId task() const { return task_; }
  /// If this is false, steps are dropped, and a pattern may skip the loops that make them.
  [[nodiscard]] bool wants_steps() const { return detail_ == Detail::Programs; }

  Pipeline add_pipeline(std::uint32_t stream);
  Buffer add_buffer(const Pipeline& pipeline) { return {buffers_++, pipeline.leader.index_}; }
  TensorRef add_tensor(Buffer& buffer, TensorPlan tensor);
  Event add_event();
  /// Two tasks must connect the links that one of them listens on in the same order.
  LinkEnd connect(Pipeline& pipeline, const LinkRequest& request);

  /// Has each link check its part of what the pipeline wrote to this range, as its next step.
  void spot_check(const TensorRef& tensor, const Parts& parts, const ContentsByRound& contents);
  /// Counts the memory of steps that are not made without wants_steps().
  void expect_steps(std::uint64_t count) { plan_.steps += count; }

  TaskPlan finish() &&;

 private:
  friend class LinkEnd;

  struct Write {
    std::uint64_t end = 0;
    std::uint32_t link = 0;
    Event done{};
  };
  struct EventUse {
    std::uint64_t posts = 0;
    bool awaited = false;
  };

  /// Calls visit(begin, write) for the latest write to each part of the range.
  template <class Visit>
  void for_each_write(const TensorRange& range, Visit visit) const;

  const Workload& workload_;
  TaskId task_;
  Detail detail_;
  TaskPlan plan_;
  std::uint32_t buffers_ = 0;
  std::vector<std::map<std::uint64_t, Write>> writes_;  // By tensor, and then by first word.
  std::vector<EventUse> events_;
  std::map<std::pair<TaskId, bool>, std::uint64_t> links_with_;  // By peer and `listens`.
  Event step_ended_;
};

}  // namespace psbench::bench
