// push, pull and both: each worker exchanges each shard with its server, stream by stream.
//
// A worker and a server have a pipeline for each stream. It is one link, on which the ends take
// turns. With operations in flight, requests and acknowledgements would cross the data, and so
// they get a second link. A pipeline carries one stripe, and one more for each sparse tensor.
#include <fmt/format.h>
#include <span>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/parameter_server/expected.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {
namespace {

class ParameterServer final : public Pattern {
 public:
  explicit ParameterServer(const Workload& workload)
      : workload_(workload),
        pushes_(pushes(workload)),
        reads_(reads(workload)),
        assigns_(workload.op == Op::Assign),
        links_in_pipeline_(workload.in_flight > 1 ? 2 : 1),
        // Only a reply proves that a payload was read, so each operation in flight stamps a copy of
        // its own. A copy's next stamp must differ from its last.
        copies_(workload.in_flight + (workload.in_flight % kStampCycle == 0 ? 1 : 0)) {
    check_workload();
    for (std::uint32_t server = 0; server < workload.servers; ++server) {
      for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
        for (const Shard& stripe : workload.stripes_on(server, stream)) stripes_.push_back(stripe);
        first_stripes_.push_back(stripes_.size());
      }
    }
  }

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    TaskPlan plan{.pipelines = pipelines_of(task.role)};
    plan.counters = plan.pipelines;
    for (std::uint32_t pipeline = 0; pipeline < plan.pipelines; ++pipeline) {
      const End end = end_of(task, pipeline);
      LinkPlan link{
          .id = (std::uint64_t{end.worker} * workload_.servers + end.server) * workload_.streams +
                end.stream,
          .peer = task.role == Role::Server ? TaskId{Role::Worker, end.worker}
                                            : TaskId{Role::Server, end.server},
          .listens = task.role == Role::Server,
          .stream = end.stream,
          .pipeline = pipeline,
          .looks_away = pipelined()};
      plan.links.push_back(task.role == Role::Server ? with_params(link, end, plan)
                                                     : with_update(link, end, plan));
      if (!pipelined()) continue;
      link.id += std::uint64_t{workload_.servers} * workload_.streams * workload_.workers;
      link.purpose = pushes_ ? "acknowledgements of stream" : "requests of stream";
      plan.links.push_back(link);
    }
    if (task.role == Role::Server && reads_snapshots()) add_snapshots(task, plan);
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    const End end = end_of(task, link / links_in_pipeline_);
    const bool serves = task.role == Role::Server;
    if (link % links_in_pipeline_ == 1)
      return {.operation = serves ? server_signals(end) : worker_signals(end)};
    return serves ? server_program(end) : worker_program(end);
  }

  [[nodiscard]] const std::vector<Shard>& stripes() const override { return stripes_; }
  [[nodiscard]] Accounting accounting() const override {
    return {.receiver = pushes_ ? Role::Server : Role::Worker};
  }
  [[nodiscard]] bool lockstep() const override { return workload_.sync; }
  [[nodiscard]] kernels::TestValues unit() const override {
    const Expected expected(workload_, 0, !workload_.sparse.empty());
    return {.dtype = workload_.dtype,
            .shift = hash_shift_for(workload_.dtype, expected.heaviest())};
  }

 private:
  // One task's end of a pipeline. Each pipeline has the counter of its own number.
  struct End {
    bool serves = false;
    std::uint32_t server = 0;
    std::uint32_t worker = 0;
    std::uint32_t stream = 0;
    std::uint32_t pipeline = 0;
    std::uint32_t data_link = 0;
    std::span<const Shard> stripes;
    std::uint32_t tensor = 0;    // The first stripe's.
    std::uint32_t snapshot = 0;  // A server that takes snapshots has its first one in this tensor.
  };

  // One stripe of a pipeline, at one end.
  struct Part {
    Transfer held;  // The parameters or the update.
    // What a read sends, or where it goes. Only in `both` can that be another tensor.
    Transfer read;
    Expected expected;

    [[nodiscard]] ContentsByRound contents(Contents (Expected::*in)(std::uint64_t) const) const {
      return [of = expected, in](std::uint64_t round) { return (of.*in)(round); };
    }
  };

  void check_workload() const {
    check_exactness(workload_);
    if (pipelined() && !workload_.sparse.empty())
      throw UsageError("the blocks of one operation are all in flight already; drop --in-flight");
    if (workload_.sparse.empty() && workload_.servers > workload_.words) {
      throw UsageError(fmt::format(
          "there are more shards ({}) than {}elements ({}); lower --ps or raise --data-mb",
          workload_.servers, workload_.dtype == kernels::DType::BFloat16 ? "pairs of " : "",
          workload_.words));
    }
    // A chunk holds a stamp for each worker, and at least as much other data.
    const std::uint64_t smallest = 2ULL * workload_.workers;
    if (workload_.chunk_words != 0 && workload_.chunk_words < smallest) {
      throw UsageError(
          fmt::format("--chunk must be at least 8 bytes for each worker; use {} or more",
                      smallest * kernels::kWordBytes));
    }
    if (pipelined() && ((pushes_ && reads_) || workload_.sync)) {
      throw UsageError(fmt::format(
          "with {}, each operation waits for the one before; drop --in-flight, or use push or pull "
          "without --sync",
          workload_.sync ? "--sync" : "--strategy both"));
    }
  }

  [[nodiscard]] bool pipelined() const { return links_in_pipeline_ > 1; }
  // Workers that overwrote one tensor would hide each other's faults, so each gets its own.
  [[nodiscard]] bool replicated() const { return assigns_ && pushes_; }
  [[nodiscard]] bool reads_are_added() const { return !pushes_ && !assigns_; }

  // What such a read holds is unknown but for the worker's own stamps. So one more, untimed,
  // follows the run and is checked in full.
  [[nodiscard]] bool reads_race() const {
    return pushes_ && reads_ && !assigns_ && workload_.workers > 1 && !workload_.sync;
  }

  // A link may read a payload at any time after send(), so a checksum needs a copy that is at rest.
  [[nodiscard]] bool reads_snapshots() const {
    return reads_race() && workload_.verification == Verification::All;
  }

  // An int32 sum keeps every bit of every addend for the check at the end, which costs nothing in
  // the timed part. But a block may move an even number of times, which cancels a flipped top bit;
  // a pull's sum has other workers' stamps; and `both` would blame the reader for a damaged push.
  [[nodiscard]] Arrival addend(const End& end, const Part& part) const {
    const bool sum_shows_all = workload_.dtype == kernels::DType::Int32 &&
                               workload_.sparse.empty() &&
                               (pushes_ ? !reads_ : workload_.workers == 1);
    if (sum_shows_all) return {};
    return {part.contents(pushes_ ? &Expected::update_sent_in : &Expected::read_in), end.worker};
  }

  // In the order of the peers, then of the streams.
  [[nodiscard]] std::uint32_t pipelines_of(Role role) const {
    return workload_.streams * (role == Role::Server ? workload_.workers : workload_.servers);
  }

  [[nodiscard]] End end_of(TaskId task, std::uint32_t pipeline) const {
    const std::uint32_t peer = pipeline / workload_.streams;
    const std::uint32_t stream = pipeline % workload_.streams;
    const bool serves = task.role == Role::Server;
    const std::uint32_t server = serves ? task.index : peer;
    const auto firsts = std::span(first_stripes_).subspan(std::size_t{server} * workload_.streams);
    const std::uint32_t held = firsts[workload_.streams] - firsts[0];
    const std::uint32_t first = firsts[stream] - firsts[0];
    return {.serves = serves,
            .server = server,
            .worker = serves ? peer : task.index,
            .stream = stream,
            .pipeline = pipeline,
            .data_link = pipeline * links_in_pipeline_,
            .stripes = {stripes_.data() + firsts[stream], firsts[stream + 1] - firsts[stream]},
            .tensor = serves ? (replicated() ? peer * held : 0) + first
                             : firsts[stream] * (pushes_ && reads_ ? 2 : 1),
            .snapshot = serves && reads_snapshots() ? (1 + peer) * held + first : 0};
  }

  [[nodiscard]] bool owns_params(const End& end) const { return end.worker == 0 || replicated(); }

  // Side by side in one buffer, and so at the same offsets at both ends of a link.
  [[nodiscard]] std::vector<TensorPlan> tensors_for(const End& end, const char* name,
                                                    bool is_sum) const {
    std::vector<TensorPlan> tensors;
    for (const Shard& stripe : end.stripes) {
      tensors.push_back({.name = name,
                         .shard = stripe,
                         .stamps = workload_.workers,
                         .copies = is_sum ? 1 : copies_,
                         .offset = tensors.empty() ? 0 : padded(extent_of(tensors)),
                         .link = end.data_link,
                         .many_adders = is_sum && pushes_ && workload_.workers > 1});
    }
    return tensors;
  }

  static std::uint64_t extent_of(std::span<const TensorPlan> tensors) {
    return tensors.back().offset + tensors.back().bytes();
  }

  static WindowPlan add_buffer(const std::vector<TensorPlan>& tensors, TaskPlan& plan) {
    const std::uint32_t buffer = plan.tensors.empty() ? 0 : plan.tensors.back().buffer + 1;
    for (const TensorPlan& tensor : tensors) plan.tensors.emplace_back(tensor).buffer = buffer;
    return {buffer, 0, extent_of(tensors)};
  }

  static std::uint64_t max_payload_of(const End& end) {
    std::uint64_t most = 0;
    for (const Shard& stripe : end.stripes) most = std::max(most, stripe.chunk);
    return most * kernels::kWordBytes;
  }

  LinkPlan with_params(LinkPlan link, const End& end, TaskPlan& plan) const {
    if (owns_params(end)) add_buffer(tensors_for(end, "parameters", pushes_ && !assigns_), plan);
    const WindowPlan params{
        plan.tensors[end.tensor].buffer, 0,
        extent_of(std::span(plan.tensors).subspan(end.tensor, end.stripes.size()))};
    if (reads_) link.outbox = params;
    if (replicated()) link.inbox = params;
    if (pushes_) link.incoming_extent = extent_of(tensors_for(end, "", false));
    link.max_payload = max_payload_of(end);
    return link;
  }

  void add_snapshots(TaskId server, TaskPlan& plan) const {
    for (std::uint32_t pipeline = 0; pipeline < plan.pipelines; ++pipeline) {
      const End end = end_of(server, pipeline);
      plan.links[end.data_link].outbox = add_buffer(tensors_for(end, "snapshot", false), plan);
    }
  }

  LinkPlan with_update(LinkPlan link, const End& end, TaskPlan& plan) const {
    const WindowPlan update = add_buffer(tensors_for(end, "update", reads_are_added()), plan);
    if (pushes_) link.outbox = update;
    if (reads_ && !reads_are_added())
      link.inbox =
          pushes_ ? add_buffer(tensors_for(end, "parameters as read", false), plan) : update;
    if (reads_) link.incoming_extent = extent_of(tensors_for(end, "", false));
    link.max_payload = max_payload_of(end);
    return link;
  }

  [[nodiscard]] std::vector<Part> parts_of(const End& end) const {
    std::vector<Part> parts;
    for (std::uint32_t tensor = end.tensor; const TensorPlan& sent : tensors_for(end, "", false)) {
      const Transfer held{tensor++, 0, sent.shard.words, sent.offset, copies_};
      Transfer read = held;
      if (end.snapshot > 0) read.tensor += end.snapshot - end.tensor;
      if (pushes_ && !end.serves) read.tensor += end.stripes.size();
      parts.push_back({held, read, {workload_, end.worker, static_cast<bool>(sent.shard.scatter)}});
    }
    return parts;
  }

  // Of all the task's links. A round has `count` barriers, and this is the `number`th.
  void add_barrier(Role role, std::uint64_t number, std::uint64_t count, Steps& steps) const {
    if (!workload_.sync) return;
    const std::uint64_t links = pipelines_of(role);
    steps.insert(steps.end(), {step::Post{0}, step::Wait{0, number * links, count * links}});
  }

  [[nodiscard]] Steps serve_read(const End& end) const {
    Steps steps{pipelined() ? Step(step::Wait{end.pipeline}) : step::Await{MessageKind::Request}};
    for (const Part& part : parts_of(end)) {
      // With pushes, the stamps change by themselves.
      if (!pushes_)
        steps.emplace_back(
            step::Stamp{part.held.tensor, end.worker, part.contents(&Expected::read_in)});
      if (reads_snapshots()) steps.emplace_back(step::Snapshot{part.read.tensor, part.held.tensor});
      steps.emplace_back(step::Send{part.read});
    }
    if (reads_snapshots()) steps.emplace_back(step::SendChecksum{});
    return steps;
  }

  void take_push(const End& end, Steps& steps) const {
    for (const Part& part : parts_of(end)) {
      const std::uint32_t tensor = part.held.tensor;
      if (assigns_) {
        steps.emplace_back(
            step::Land{part.held, {part.contents(&Expected::params_after), end.worker}});
        steps.emplace_back(
            step::SpotCheck{tensor, end.worker, part.contents(&Expected::params_after)});
      } else {
        steps.emplace_back(step::Add{part.held, tensor, addend(end, part), part.expected.swing()});
      }
    }
    add_barrier(Role::Server, reads_ ? 2 : 1, reads_ ? 2 : 1, steps);
    steps.push_back(pipelined() ? Step(step::Post{end.pipeline})
                                : step::Signal{MessageKind::Added});
  }

  [[nodiscard]] Program server_program(const End& end) const {
    Program program;
    if (reads_race()) program.verify = serve_read(end);
    for (const Part& part : owns_params(end) ? parts_of(end) : std::vector<Part>{}) {
      const std::uint32_t tensor = part.held.tensor;
      program.fill.emplace_back(step::Fill{tensor, end.worker, part.expected.first_params()});
      if (replicated() && part.expected.refills_params())
        program.refill.push_back(program.fill.back());
      program.verify.emplace_back(
          step::Verify{tensor, end.worker, part.contents(&Expected::params_after)});
    }

    for (const Part& part : reads_snapshots() ? parts_of(end) : std::vector<Part>{})
      program.fill.emplace_back(step::Fill{.tensor = part.read.tensor});

    if (reads_) program.operation = serve_read(end);
    if (reads_ && workload_.sync) {
      // A payload may be read long after it was sent, and no add may begin before then.
      program.operation.emplace_back(step::Await{MessageKind::Read});
      add_barrier(Role::Server, 1, pushes_ ? 2 : 1, program.operation);
    }
    if (pushes_) take_push(end, program.operation);
    return program;
  }

  [[nodiscard]] Steps server_signals(const End& end) const {
    if (pushes_) return {step::Wait{end.pipeline}, step::Signal{MessageKind::Added}};
    return {step::Await{MessageKind::Request}, step::Post{end.pipeline}};
  }

  void begin_operation(const End& end, Steps& steps) const {
    if (pipelined()) {
      steps.emplace_back(step::Wait{.counter = end.pipeline, .lag = workload_.in_flight});
      steps.emplace_back(step::Start{});
    }
    if (const auto& late = workload_.straggler; late && late->worker == end.worker)
      steps.emplace_back(step::Pause{late->seconds});
  }

  void read(const End& end, Steps& steps) const {
    if (!pipelined()) steps.emplace_back(step::Signal{MessageKind::Request});
    for (const Part& part : parts_of(end)) {
      if (reads_are_added()) {
        steps.emplace_back(
            step::Add{part.held, part.held.tensor, addend(end, part), part.expected.swing()});
        continue;
      }
      const ContentsByRound contents = part.contents(&Expected::read_in);
      steps.emplace_back(step::Land{
          part.read, {reads_race() ? nullptr : contents, end.worker}, reads_snapshots()});
      steps.emplace_back(step::SpotCheck{part.read.tensor, end.worker, contents, reads_race()});
    }
    if (reads_snapshots())
      steps.emplace_back(step::CompareChecksum{parts_of(end).front().read.tensor});
  }

  [[nodiscard]] Steps worker_operation(const End& end) const {
    Steps steps;
    if (pushes_ || !pipelined()) begin_operation(end, steps);
    if (reads_) read(end, steps);
    if (reads_ && workload_.sync) steps.emplace_back(step::Signal{MessageKind::Read});
    for (const Part& part : pushes_ ? parts_of(end) : std::vector<Part>{}) {
      steps.emplace_back(
          step::Stamp{part.held.tensor, end.worker, part.contents(&Expected::update_sent_in)});
      steps.emplace_back(step::Send{part.held});
    }
    if (!pipelined()) {
      if (pushes_) steps.emplace_back(step::Await{MessageKind::Added});
      add_barrier(Role::Worker, 1, 1, steps);
      steps.emplace_back(step::Finish{end.data_link});
    } else if (reads_) {
      steps.insert(steps.end(), {step::Finish{end.data_link + 1}, step::Post{end.pipeline}});
    }
    return steps;
  }

  [[nodiscard]] Program worker_program(const End& end) const {
    Program program{.operation = worker_operation(end)};
    if (reads_race()) read(end, program.verify);
    for (const Part& part : parts_of(end)) {
      const Contents first = part.expected.first_update();
      program.fill.emplace_back(step::Fill{part.held.tensor, end.worker, first});
      if (reads_ && !reads_are_added())
        program.refill.emplace_back(step::Fill{part.read.tensor, end.worker, first});
      if (pushes_ && reads_) {
        program.fill.push_back(program.refill.back());
        program.verify.emplace_back(step::Verify{part.read.tensor, end.worker,
                                                 part.contents(&Expected::read_in), reads_race()});
      }
      program.verify.emplace_back(
          step::Verify{part.held.tensor, end.worker, part.contents(&Expected::update_after)});
    }
    return program;
  }

  [[nodiscard]] Steps worker_signals(const End& end) const {
    if (pushes_) {
      return {step::Await{MessageKind::Added}, step::Finish{end.data_link},
              step::Post{end.pipeline}};
    }
    Steps steps;
    begin_operation(end, steps);
    steps.emplace_back(step::Signal{MessageKind::Request});
    return steps;
  }

  const Workload& workload_;
  bool pushes_;
  bool reads_;
  bool assigns_;
  std::uint32_t links_in_pipeline_;
  std::uint32_t copies_;
  std::vector<Shard> stripes_;  // In the order of the servers, then of the streams.
  std::vector<std::uint32_t> first_stripes_{0};  // Of each pipeline of a worker, and then the end.
};

}  // namespace

std::unique_ptr<Pattern> make_parameter_server(const Workload& workload) {
  return std::make_unique<ParameterServer>(workload);
}

}  // namespace psbench::bench
