// A model's sparse tensors through the servers, as `both` moves them, and its dense ones by
// all-reduce. A worker runs the two side by side, and begins a step when both have ended the last.
#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {
namespace {

// How far the all-reduce's numbers move, to come after the servers'.
struct Renumbering {
  std::uint32_t tensors = 0;
  std::uint32_t buffers = 0;
  std::uint32_t links = 0;
  std::uint32_t counters = 0;

  explicit Renumbering(const TaskPlan& before)
      : tensors(before.tensors.size()),
        buffers(before.buffer_sizes().size()),
        links(before.links.size()),
        counters(before.counters + 1) {}  // One more joins the two at the end of a step.

  template <class AnyStep>
  void operator()(AnyStep& step) const {
    if constexpr (requires { step.tensor; }) step.tensor += tensors;
    if constexpr (requires { step.augend; }) step.augend += tensors;
    if constexpr (requires { step.source; }) step.source += tensors;
    if constexpr (requires { step.counter; }) step.counter += counters;
    if constexpr (requires { step.link; }) step.link += links;
  }
};

class Hybrid final : public Pattern {
 public:
  explicit Hybrid(const Workload& workload)
      : workload_(workload),
        reduced_(find_strategy("allreduce").make(workload)),
        served_(find_strategy("both").make(workload)),
        stripes_(served_->stripes()) {
    stripes_.insert(stripes_.end(), reduced_->stripes().begin(), reduced_->stripes().end());
  }

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    TaskPlan plan = served_->plan(task);
    if (task.role == Role::Server) return plan;
    const Renumbering shift(plan);
    const TaskPlan reduced = reduced_->plan(task);
    for (TensorPlan tensor : reduced.tensors) {
      tensor.buffer += shift.buffers;
      tensor.link += shift.links;
      plan.tensors.push_back(tensor);
    }
    for (LinkPlan link : reduced.links) {
      link.id += std::uint64_t{workload_.workers} * shift.links;
      link.pipeline += plan.pipelines;
      link.outbox.buffer += shift.buffers;
      link.inbox.buffer += shift.buffers;
      plan.links.push_back(link);
    }
    plan.pipelines += reduced.pipelines;
    plan.counters = shift.counters + reduced.counters;
    plan.steps += reduced.steps;
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    if (task.role == Role::Server) return served_->program(task, link);
    const Renumbering shift(served_->plan(task));
    const bool served = link < shift.links;
    Program program =
        served ? served_->program(task, link) : reduced_->program(task, link - shift.links);
    for (Steps* steps : {&program.fill, &program.operation, &program.refill, &program.verify}) {
      for (Step& step : *steps) {
        if (!served) std::visit(shift, step);
      }
    }
    Steps& steps = program.operation;
    if (std::holds_alternative<step::Finish>(steps.back())) {
      const std::uint64_t pipelines = shift.links + workload_.streams;
      const std::uint32_t ended = shift.counters - 1;
      steps.insert(steps.end() - 1, {step::Post{ended}, step::Wait{ended, pipelines, pipelines}});
    }
    return program;
  }

  [[nodiscard]] const std::vector<Shard>& stripes() const override { return stripes_; }
  [[nodiscard]] Accounting accounting() const override {
    return {.receiver = Role::Worker, .adds_per_payload_byte = std::nullopt};
  }
  [[nodiscard]] kernels::TestValues unit() const override {
    return {.dtype = workload_.dtype,
            .shift = std::max(served_->unit().shift, reduced_->unit().shift)};
  }

 private:
  const Workload& workload_;
  std::unique_ptr<Pattern> reduced_;
  std::unique_ptr<Pattern> served_;
  std::vector<Shard> stripes_;
};

}  // namespace

std::unique_ptr<Pattern> make_hybrid(const Workload& workload) {
  if (workload.op != Op::Add) throw UsageError("hybrid always adds; drop --op assign");
  if (workload.words == 0) return find_strategy("both").make(workload);
  if (workload.sparse.empty()) return find_strategy("allreduce").make(workload);
  return std::make_unique<Hybrid>(workload);
}

}  // namespace psbench::bench
