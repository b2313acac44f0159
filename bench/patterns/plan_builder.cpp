#include "psbench/bench/patterns/plan_builder.h"

#include <algorithm>
#include <utility>

namespace psbench::bench {
namespace {

WindowPlan window_over(const TensorSet& tensors) {
  if (tensors.empty()) return {};
  const TensorPlan& first = tensors.front().plan;
  const TensorPlan& last = tensors.back().plan;
  return {first.buffer, first.offset, last.offset + last.bytes() - first.offset};
}

Transfer transfer_of(const TensorRange& range, const WindowPlan& window) {
  return {range.tensor, range.begin, range.end, range.offset - window.offset, range.copies};
}

}  // namespace

// Two writes to a tensor cover either the same words or none in common.
template <class Visit>
void PlanBuilder::for_each_write(const TensorRange& range, Visit visit) const {
  const auto& writes = writes_.at(range.tensor);
  auto next = writes.upper_bound(range.begin);
  if (next != writes.begin() && std::prev(next)->second.end > range.begin) --next;
  for (; next != writes.end() && next->first < range.end; ++next) visit(next->first, next->second);
}

void LinkEnd::append(Step step) const {
  if (builder_->wants_steps())
    (builder_->plan_.programs[index_].*phase_).push_back(std::move(step));
}

void LinkEnd::post(Event event) const {
  ++builder_->events_[counter_of(event)].posts;
  append(step::Post{counter_of(event)});
}

void LinkEnd::wait(Event event, std::uint32_t lag) const {
  builder_->events_[counter_of(event)].awaited = true;
  append(step::Wait{.counter = counter_of(event), .lag = lag});
}

void LinkEnd::meet(Event event) const {
  post(event);
  wait(event);
}

void LinkEnd::finish_operation(LinkEnd starter) const {
  if (builder_->workload_.sync) meet(builder_->step_ended_);
  append(step::Finish{starter.index_});
}

// Other pipelines share a tensor only to add to it under its locks, in any order.
void LinkEnd::before_reading(const TensorRange& range) const {
  const std::vector<LinkPlan>& links = builder_->plan_.links;
  builder_->for_each_write(range, [&](std::uint64_t /*begin*/, const PlanBuilder::Write& write) {
    if (write.link != index_ && links[write.link].pipeline == links[index_].pipeline)
      wait(write.done);
  });
}

void LinkEnd::after_writing(std::uint32_t tensor, const TensorRange& range) const {
  if (phase_ != &Program::operation) return;
  const Event done = builder_->add_event();
  post(done);
  builder_->writes_[tensor][range.begin] = {range.end, index_, done};
}

void LinkEnd::send(const TensorRange& source) const {
  if (source.begin == source.end) return;
  before_reading(source);
  append(step::Send{transfer_of(source, builder_->plan_.links[index_].outbox)});
}

void LinkEnd::receive(const TensorRange& destination, Arrival arrival, bool checksummed) const {
  if (destination.begin == destination.end) return;
  append(step::Land{transfer_of(destination, builder_->plan_.links[index_].incoming),
                    std::move(arrival), checksummed});
  after_writing(destination.tensor, destination);
}

void LinkEnd::receive_and_add(const TensorRange& incoming, const TensorRef& augend,
                              const TensorRef& sum, Arrival arrival, Swing swing) const {
  if (incoming.begin == incoming.end) return;
  before_reading(augend[{incoming.begin, incoming.end}]);
  Transfer transfer = transfer_of(incoming, builder_->plan_.links[index_].incoming);
  transfer.tensor = sum.index;
  builder_->plan_.tensors[augend.index].is_augend = true;
  append(step::Add{transfer, augend.index, std::move(arrival), swing});
  after_writing(sum.index, incoming);
}

void LinkEnd::copy(const TensorRange& source, const TensorRef& destination) const {
  if (source.begin == source.end || source.tensor == destination.index) return;
  before_reading(source);
  append(step::Copy{destination.index, source.tensor, source.begin, source.end});
  after_writing(destination.index, source);
}

PlanBuilder::PlanBuilder(const Workload& workload, TaskId task, Detail detail)
    : workload_(workload), task_(task), detail_(detail), step_ended_(add_event()) {}

Pipeline PlanBuilder::add_pipeline(std::uint32_t stream) {
  plan_.links.push_back({.stream = stream, .pipeline = plan_.pipelines++});
  if (wants_steps()) plan_.programs.emplace_back();
  return {{*this, static_cast<std::uint32_t>(plan_.links.size() - 1)}, plan_.pipelines - 1};
}

TensorRef PlanBuilder::add_tensor(Buffer& buffer, TensorPlan tensor) {
  tensor.buffer = buffer.index;
  tensor.link = buffer.link;
  tensor.offset = padded(buffer.size);
  buffer.size = tensor.offset + tensor.bytes();
  plan_.tensors.push_back(tensor);
  writes_.emplace_back();
  return {static_cast<std::uint32_t>(plan_.tensors.size() - 1), tensor};
}

Event PlanBuilder::add_event() {
  events_.emplace_back();
  return static_cast<Event>(events_.size() - 1);
}

LinkEnd PlanBuilder::connect(Pipeline& pipeline, const LinkRequest& request) {
  const std::uint64_t tasks = workload_.servers + workload_.workers;
  const std::uint64_t listener = workload_.position_of(request.listens ? task_ : request.peer);
  // Workers count first among the callers, so that the first worker's links begin at 0.
  const std::uint64_t caller =
      (workload_.position_of(request.listens ? request.peer : task_) + workload_.workers) % tasks;
  const LinkPlan& leader = plan_.links[pipeline.leader.index_];
  LinkPlan link{
      .id = (links_with_[{request.peer, request.listens}]++ * tasks + caller) * tasks + listener,
      .peer = request.peer,
      .listens = request.listens,
      .accepts = workload_.higher_rank_accepts && request.peer.role == task_.role
                     ? request.peer < task_
                     : request.listens,
      .purpose = request.purpose,
      .stream = leader.stream,
      .pipeline = leader.pipeline,
      .outbox = window_over(request.outgoing),
      .incoming = window_over(request.incoming),
      .lands = request.lands,
      .needs_progress = request.needs_progress,
      .needs_copy = request.needs_copy};
  for (const TensorSet* tensors : {&request.outgoing, &request.incoming}) {
    for (const TensorRef& tensor : *tensors)
      link.max_payload = std::max(link.max_payload, tensor.plan.shard.chunk * kernels::kWordBytes);
  }
  if (!std::exchange(pipeline.connected, true)) {
    plan_.links[pipeline.leader.index_] = link;
    return pipeline.leader;
  }
  plan_.links.push_back(link);
  if (wants_steps()) plan_.programs.emplace_back();
  return {*this, static_cast<std::uint32_t>(plan_.links.size() - 1)};
}

void PlanBuilder::spot_check(const TensorRef& tensor, const Parts& parts,
                             const ContentsByRound& contents) {
  std::map<std::uint32_t, Parts> by_link;
  for (const kernels::Range& part : parts) {
    for_each_write(tensor[part], [&](std::uint64_t begin, const Write& write) {
      by_link[write.link].push_back({begin, write.end});
    });
  }
  for (auto& [link, written] : by_link)
    LinkEnd(*this, link)
        .append(step::SpotCheck{tensor.index, 0, contents, false, std::move(written)});
}

TaskPlan PlanBuilder::finish() && {
  const auto is_needless = [this](const Step& step) {
    if (const auto* post = std::get_if<step::Post>(&step)) return !events_[post->counter].awaited;
    const auto* wait = std::get_if<step::Wait>(&step);
    return wait != nullptr && events_[wait->counter].posts == 0;
  };
  for (Program& program : plan_.programs) {
    std::erase_if(program.operation, is_needless);
    for (Step& step : program.operation) {
      if (auto* wait = std::get_if<step::Wait>(&step)) wait->posts = events_[wait->counter].posts;
    }
  }
  plan_.counters = events_.size();
  return std::move(plan_);
}

}  // namespace psbench::bench
