// push, pull and both: each worker exchanges each shard with its server, stream by stream.
//
// A worker and a server have a pipeline for each stream. It is one link, on which the ends take
// turns. With operations in flight, requests and acknowledgements would cross the data, and so
// they get a second link. A pipeline carries one stripe, and one more for each sparse tensor.
#include <fmt/format.h>

#include <span>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/factories.h"
#include "psbench/bench/patterns/parameter_server/expected.h"

namespace psbench::bench {
namespace {

class ParameterServer final : public Pattern {
 public:
  ParameterServer(const Workload& workload, results::PatternTraits traits, double rest_seconds = 0)
      : Pattern(workload),
        pushes_(traits.pushes),
        reads_(traits.reads),
        assigns_(workload.op == Op::Assign),
        rest_seconds_(rest_seconds),
        // Only a reply proves that a payload was read, so each operation in flight stamps a copy of
        // its own. A copy's next stamp must differ from its last.
        copies_(workload.in_flight + (workload.in_flight % kStampCycle == 0 ? 1 : 0)) {
    check_workload();
    for (std::uint32_t server = 0; server < workload.servers; ++server) {
      std::vector<std::vector<Shard>>& by_stream = stripes_on_.emplace_back();
      for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
        by_stream.push_back(workload.stripes_on(server, stream));
        stripes_.insert(stripes_.end(), by_stream.back().begin(), by_stream.back().end());
      }
    }
  }

  void build(PlanBuilder& plan, const Group& servers, const Group& workers) const override {
    if (servers.rank() < servers.size()) return build_server(plan, servers.rank(), workers);
    // A flow that starts late gets less of a port. If every worker began with the same server, the
    // last server would look slow.
    for (std::uint32_t turn = 0; turn < servers.size(); ++turn) {
      const std::uint32_t server = (workers.rank() + turn) % servers.size();
      for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
        const std::vector<Shard>& stripes = stripes_on_[server][stream];
        Pipeline pipeline = plan.add_pipeline(stream);
        const TensorSet update = add_tensors(plan, pipeline, stripes, "update", reads_are_added());
        const End end =
            connect(plan, pipeline, Role::Worker, servers[server], workers.rank(), update,
                    pushes_ && reads_ ? add_tensors(plan, pipeline, stripes, "parameters as read")
                                      : update);
        if (!plan.wants_steps()) continue;
        plan_worker_operation(end, plan.task());
        plan_worker_checks(end);
      }
    }
  }

  [[nodiscard]] Accounting accounting() const override {
    return {.receiver = pushes_ ? Role::Server : Role::Worker,
            .lockstep = workload_.sync,
            .ends_alone = can_end_alone()};
  }
  [[nodiscard]] kernels::TestValues test_data() const override {
    const Expected expected(workload_, pushes_, reads_, 0, !workload_.sparse.empty());
    return {.dtype = workload_.dtype,
            .shift = hash_shift_for(workload_.dtype, expected.heaviest())};
  }

 private:
  // A server's pipeline with each worker, for one stream.
  using Pipelines = std::vector<std::uint32_t>;

  // One stripe of a pipeline, at one end.
  struct Part {
    TensorRef held;  // The parameters or the update.
    TensorRef
        read;  // What a read sends, or where it lands. Only in `both` can it differ from held.
    TensorRef incoming;  // The layout of what the peer sends.
    Expected expected;

    [[nodiscard]] ContentsByRound contents(Contents (Expected::*in)(std::uint64_t) const) const {
      return [of = expected, in](std::uint64_t round) { return (of.*in)(round); };
    }
  };

  // One task's end of a pipeline.
  struct End {
    std::uint32_t worker = 0;
    LinkEnd data;
    LinkEnd signals;  // It is the data link, unless there are operations in flight.
    Event handover;   // The two links pass each operation to each other with this event.
    std::vector<Part> parts;
  };

  void check_workload() const {
    check_exactness(workload_, pushes_);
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
      throw UsageError(
          fmt::format("with {}, each operation waits for the one before; drop --in-flight, or use "
                      "push, pull or sendrecv without --sync",
                      workload_.sync ? "--sync" : "--strategy both"));
    }
  }

  [[nodiscard]] bool pipelined() const { return workload_.in_flight > 1; }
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

  // A worker does not know how many rounds the others ran. It would need that to check a block, and
  // to check the closing read if that has no checksum.
  [[nodiscard]] bool can_end_alone() const {
    return !workload_.sync && (workload_.workers == 1 || workload_.sparse.empty()) &&
           reads_race() == reads_snapshots();
  }
  [[nodiscard]] bool ends_alone() const { return workload_.seconds > 0 && can_end_alone(); }
  [[nodiscard]] bool shares_uneven_params() const {
    return ends_alone() && workload_.workers > 1 && !replicated();
  }

  TensorSet add_tensors(PlanBuilder& plan, const Pipeline& pipeline, std::span<const Shard> stripes,
                        const char* name, bool is_sum = false) const {
    Buffer buffer = plan.add_buffer(pipeline);
    TensorSet tensors;
    for (const Shard& stripe : stripes) {
      tensors.push_back(
          plan.add_tensor(buffer, {.name = name,
                                   .shard = stripe,
                                   .stamps = workload_.workers,
                                   .copies = is_sum ? 1 : copies_,
                                   .many_adders = is_sum && pushes_ && workload_.workers > 1}));
    }
    return tensors;
  }

  End connect(PlanBuilder& plan, Pipeline& pipeline, Role side, TaskId peer, std::uint32_t worker,
              const TensorSet& held, const TensorSet& read) const {
    const bool serves = side == Role::Server;
    // A sum has one copy, where the tensor that is added to it may have several.
    TensorSet incoming = serves ? held : read;
    for (TensorRef& tensor : incoming) tensor.plan.copies = copies_;
    LinkRequest request{.peer = peer, .listens = serves, .needs_progress = pipelined()};
    LinkRequest signalling = request;
    signalling.purpose = pushes_ ? "acknowledgements of stream" : "requests of stream";
    if (serves ? reads_ : pushes_) request.outgoing = serves ? read : held;
    if (serves ? pushes_ : reads_) request.incoming = incoming;
    request.lands = serves ? replicated() : reads_ && !reads_are_added();

    const LinkEnd data = plan.connect(pipeline, request);
    End end{worker, data, pipelined() ? plan.connect(pipeline, signalling) : data,
            plan.add_event()};
    // Where this pattern runs between many pairs of ranks, each rank must still send its own
    // values.
    const std::uint32_t sender = pushes_ && assigns_ ? (serves ? peer : plan.task()).index : worker;
    for (std::size_t i = 0; i < held.size() && plan.wants_steps(); ++i) {
      const bool sparse = static_cast<bool>(held[i].plan.shard.scatter);
      end.parts.push_back(
          {held[i], read[i], incoming[i], {workload_, pushes_, reads_, sender, sparse}});
    }
    return end;
  }

  // An int32 sum keeps every bit of every addend for the check at the end, which costs nothing in
  // the timed part. But a block may move an even number of times, which cancels a flipped top bit;
  // a pull's sum has other workers' stamps; and `both` would blame the reader for a damaged push.
  void add(const End& end, const Part& part) const {
    const bool sum_shows_all = workload_.dtype == kernels::DType::Int32 &&
                               workload_.sparse.empty() &&
                               (pushes_ ? !reads_ : workload_.workers == 1);
    const Arrival due{part.contents(pushes_ ? &Expected::update_sent_in : &Expected::read_in),
                      end.worker};
    end.data.receive_and_add(part.incoming.whole(), part.held, part.held,
                             sum_shows_all ? Arrival{} : due, part.expected.swing());
  }

  void build_server(PlanBuilder& plan, std::uint32_t server, const Group& workers) const {
    const Event all_read = plan.add_event();
    const Event all_added = plan.add_event();
    std::vector<TensorSet> params(workload_.streams);
    std::vector<std::shared_ptr<Pipelines>> pipelines(workload_.streams);
    for (std::uint32_t worker = 0; worker < workers.size(); ++worker) {
      for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
        const std::vector<Shard>& stripes = stripes_on_[server][stream];
        Pipeline pipeline = plan.add_pipeline(stream);
        const bool owns_params = worker == 0 || replicated();
        if (owns_params)
          params[stream] = add_tensors(plan, pipeline, stripes, "parameters", pushes_ && !assigns_);
        const End end = connect(
            plan, pipeline, Role::Server, workers[worker], worker, params[stream],
            reads_snapshots() ? add_tensors(plan, pipeline, stripes, "snapshot") : params[stream]);
        if (!plan.wants_steps()) continue;
        plan_server_operation(end, all_read, all_added);
        plan_server_checks(end, owns_params);
        if (!shares_uneven_params()) continue;
        if (worker == 0) pipelines[stream] = std::make_shared<Pipelines>();
        pipelines[stream]->push_back(pipeline.index);
        plan_uneven_check(end, pipelines[stream]);
      }
    }
  }

  void serve_read(const End& end, LinkEnd link) const {
    if (pipelined()) {
      end.signals.await(MessageKind::Request);
      end.signals.post(end.handover);
      link.wait(end.handover);
    } else {
      link.await(MessageKind::Request);
    }
    for (const Part& part : end.parts) {
      // With pushes, the stamps change by themselves.
      if (!pushes_)
        link.append(step::Stamp{part.held.index, end.worker, part.contents(&Expected::read_in)});
      if (reads_snapshots()) link.append(step::Snapshot{part.read.index, part.held.index});
      link.send(part.read.whole());
    }
    if (reads_snapshots()) link.append(step::SendChecksum{});
  }

  void plan_server_operation(const End& end, Event all_read, Event all_added) const {
    if (reads_) serve_read(end, end.data);
    if (reads_ && workload_.sync) {
      // A payload may be read long after it was sent, and no add may begin before then.
      end.data.await(MessageKind::Read);
      end.data.meet(all_read);
    }
    if (!pushes_) return;
    for (const Part& part : end.parts) {
      if (!assigns_) {
        add(end, part);
        continue;
      }
      const ContentsByRound contents = part.contents(&Expected::params_after);
      end.data.receive(part.held.whole(), {contents, end.worker});
      end.data.append(step::SpotCheck{part.held.index, end.worker, contents});
    }
    if (workload_.sync) end.data.meet(all_added);
    if (pipelined()) {
      end.data.post(end.handover);
      end.signals.wait(end.handover);
    }
    end.signals.signal(MessageKind::Added);
  }

  void plan_server_checks(const End& end, bool owns_params) const {
    const LinkEnd filling = end.data.during(&Program::fill);
    const LinkEnd verifying = end.data.during(&Program::verify);
    if (reads_race()) serve_read(end, verifying);
    for (const Part& part : end.parts) {
      if (reads_snapshots()) filling.append(step::Fill{.tensor = part.read.index});
      if (!owns_params) continue;
      const step::Fill first{part.held.index, end.worker, part.expected.first_params()};
      filling.append(first);
      if (replicated() && part.expected.refills_params())
        end.data.during(&Program::refill).append(first);
      if (shares_uneven_params()) continue;
      verifying.append(
          step::Verify{part.held.index, end.worker, part.contents(&Expected::params_after)});
    }
  }

  // Only a worker's own link knows what that worker's stamps must be, so each link checks the sum.
  void plan_uneven_check(const End& end, const std::shared_ptr<const Pipelines>& pipelines) const {
    for (const Part& part : end.parts) {
      const auto weight = [of = part.expected, pipelines](std::span<const std::uint64_t> last) {
        std::vector<std::uint64_t> rounds;
        for (const std::uint32_t pipeline : *pipelines) rounds.push_back(last[pipeline] + 1);
        return of.weight_after(rounds);
      };
      end.data.during(&Program::verify)
          .append(step::Verify{.tensor = part.held.index,
                               .owner = end.worker,
                               .contents = part.contents(&Expected::own_params_after),
                               .weight = weight});
    }
  }

  void receive_read(const End& end, LinkEnd link) const {
    for (const Part& part : end.parts) {
      if (reads_are_added()) {
        add(end, part);
        continue;
      }
      const ContentsByRound contents = part.contents(&Expected::read_in);
      link.receive(part.read.whole(), {reads_race() ? nullptr : contents, end.worker},
                   reads_snapshots());
      link.append(step::SpotCheck{part.read.index, end.worker, contents, reads_race()});
    }
    if (reads_snapshots()) link.append(step::CompareChecksum{end.parts.front().read.index});
  }

  void plan_worker_operation(const End& end, TaskId task) const {
    // An operation begins with a request or with the push, and ends with the last answer.
    const LinkEnd first = reads_ ? end.signals : end.data;
    const LinkEnd last = pushes_ ? end.signals : end.data;
    if (pipelined()) first.wait(end.handover, workload_.in_flight);
    if (rest_seconds_ > 0) first.append(step::Pause{rest_seconds_});
    if (workload_.pacing) {
      first.append(step::Pace{workload_.sync ? 0 : task.index});
    } else if (pipelined() || rest_seconds_ > 0) {
      first.append(step::Start{});
    }
    if (const auto& late = workload_.straggler; late && late->worker == task.index)
      first.append(step::Pause{late->seconds});
    if (ends_alone()) first.append(step::Conclude{});

    if (reads_) {
      first.signal(MessageKind::Request);
      receive_read(end, end.data);
      if (workload_.sync) end.data.signal(MessageKind::Read);
    }
    if (pushes_) {
      for (const Part& part : end.parts) {
        end.data.append(
            step::Stamp{part.held.index, end.worker, part.contents(&Expected::update_sent_in)});
        end.data.send(part.held.whole());
      }
      last.await(MessageKind::Added);
    }
    last.finish_operation(first);
    last.post(end.handover);
  }

  void plan_worker_checks(const End& end) const {
    const LinkEnd verifying = end.data.during(&Program::verify);
    if (reads_race()) {
      verifying.signal(MessageKind::Request);
      receive_read(end, verifying);
    }
    for (const Part& part : end.parts) {
      const Contents first = part.expected.first_update();
      const step::Fill reset_read{part.read.index, end.worker, first};
      end.data.during(&Program::fill).append(step::Fill{part.held.index, end.worker, first});
      if (reads_ && !reads_are_added()) end.data.during(&Program::refill).append(reset_read);
      if (pushes_ && reads_) {
        end.data.during(&Program::fill).append(reset_read);
        if (!shares_uneven_params()) {
          verifying.append(step::Verify{part.read.index, end.worker,
                                        part.contents(&Expected::read_in), reads_race()});
        }
      }
      verifying.append(
          step::Verify{part.held.index, end.worker, part.contents(&Expected::update_after)});
    }
  }

  bool pushes_;
  bool reads_;
  bool assigns_;
  double rest_seconds_;
  std::uint32_t copies_;
  std::vector<std::vector<std::vector<Shard>>> stripes_on_;  // By server, and then by stream.
};

}  // namespace

std::unique_ptr<Pattern> make_parameter_server(const Workload& workload, const Strategy& strategy) {
  return std::make_unique<ParameterServer>(workload, strategy.traits);
}

std::unique_ptr<Pattern> make_paced_push(const Workload& workload, double rest_seconds) {
  return std::make_unique<ParameterServer>(workload, results::PatternTraits{.pushes = true},
                                           rest_seconds);
}

}  // namespace psbench::bench
