// Runs a schedule. Each rank has the links and buffers of its largest transfers, and all of its
// operations share them.
#include <fmt/format.h>

#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/factories.h"
#include "psbench/bench/patterns/schedule/rank_program.h"
#include "psbench/bench/patterns/schedule/traffic.h"

namespace psbench::bench {
namespace {

const Replay& checked_replay(const Workload& workload) {
  const auto refuse = [&](const char* why) { return UsageError(workload.strategy + why); };
  if (!workload.replay) throw refuse(" needs a schedule or a trace; add --replay PATH");
  const Replay& replay = *workload.replay;
  if (workload.workers != replay.schedule->ranks || workload.servers > 0) {
    throw UsageError(fmt::format("the job has {} ranks, not {}; drop --workers",
                                 replay.schedule->ranks, workload.workers));
  }
  if (!(replay.reduction.scale > 0 && replay.reduction.scale <= 1) ||
      replay.reduction.job_ranks_per_host == 0 || replay.sent_bytes.size() != workload.workers)
    throw refuse(" was given impossible settings");
  if (workload.op != Op::Add) throw refuse(" adds where the job does; drop --op assign");
  if (workload.in_flight > 1) throw refuse(" runs one step at a time; drop --in-flight");
  if (workload.verification != Verification::All)
    throw refuse(" reuses its buffers, and so checks all data as it arrives; drop --verify last");
  if (workload.chunk_words == 1)
    throw UsageError("--chunk is too small for its data to be verified; use 8 or more");
  return replay;
}

// Finds the links that a rank needs, and what each of them moves.
class LinkFinder {
 public:
  LinkFinder(const Replay& replay, std::uint32_t rank, std::uint32_t streams) : streams_(streams) {
    for (const std::uint32_t operation : replay.schedule->sequence_of(rank).distinct) {
      const Participant part(*replay.schedule, operation, rank, replay.reduction);
      for (const PeerTransfer& transfer : part.transfers()) {
        for (std::uint32_t stream = 0; stream < streams && !transfer.within_host; ++stream)
          add_transfer(part, operation, transfer, stream);
      }
    }
  }

  // Both ends of the links between two ranks find them in the same order.
  std::vector<ScheduledLink> links() && {
    std::vector<ScheduledLink> all;
    for (auto& [key, link] : links_) all.push_back(std::move(link));
    return all;
  }

 private:
  void add_transfer(const Participant& part, std::uint32_t operation, const PeerTransfer& transfer,
                    std::uint32_t stream) {
    const std::uint64_t page = part.operation().page_bytes / kernels::kWordBytes;
    const auto add = [&](LinkUse use, std::uint64_t words) {
      if (words == 0) return;
      ScheduledLink& link =
          links_
              .try_emplace({stream, transfer.sends, use, transfer.peer, page},
                           ScheduledLink{stream, transfer.sends, use, transfer.peer, page})
              .first->second;
      link.words_by_operation[operation] = words;
      link.most_words = std::max(link.most_words, words);
    };
    if (!part.is_on_ring()) {
      return add(is_collective(part.operation().kind) ? LinkUse::Exchange : LinkUse::PointToPoint,
                 words_in_stream(transfer.words, page, streams_, stream));
    }
    RingShape ring = part.ring();
    ring.words = words_in_stream(ring.words, 0, streams_, stream);
    const std::uint32_t sender = ring.before(transfer.sends ? 0 : 1);
    add(LinkUse::RingReduce, ring.reduced_from(sender));
    add(LinkUse::RingGather, ring.gathered_from(sender));
  }

  std::uint32_t streams_;
  // Receivers come first, so that a rank's requests leave before its bulk data does.
  std::map<std::tuple<std::uint32_t, bool, LinkUse, std::uint32_t, std::uint64_t>, ScheduledLink>
      links_;
};

class SchedulePattern final : public Pattern {
 public:
  explicit SchedulePattern(const Workload& workload)
      : Pattern(workload), replay_(checked_replay(workload)), ring_shard_(size_rings()) {
    stripes_.push_back(chunked({.words = workload.words}));
  }

  void build(PlanBuilder& plan, const Group& /*servers*/, const Group& workers) const override {
    const auto program = std::make_shared<RankProgram>(
        RankProgram{.replay = replay_,
                    .rank = workers.rank(),
                    .workload = &workload_,
                    .links = LinkFinder(replay_, workers.rank(), workload_.streams).links(),
                    .begun = plan.add_event()});
    std::map<std::uint32_t, Stream> streams;
    const auto stream_of = [&](std::uint32_t index) -> Stream& {
      if (!streams.contains(index)) {
        const Pipeline pipeline = plan.add_pipeline(index);
        streams.emplace(index, Stream{pipeline, plan.add_buffer(pipeline)});
      }
      return streams.at(index);
    };
    add_sequencer(plan, stream_of(0).pipeline, workers, program);
    for (std::uint32_t index = 0; ScheduledLink & link : program->links) {
      link.done = plan.add_event();
      Stream& stream = stream_of(link.stream);
      plan.connect(stream.pipeline, request_for(plan, stream, workers[link.peer], link, *program))
          .append(step::Generate{[program, index](std::uint64_t round, const StepSink& take) {
            program->generate_link(index, round, take);
          }});
      ++index;
    }
    if (plan.wants_steps()) index_operations(*program);
  }

  [[nodiscard]] Accounting accounting() const override { return {Role::Worker, std::nullopt}; }
  // An element type only sets the size. Sums of 32-bit integers let the test data use every bit.
  [[nodiscard]] kernels::TestValues test_data() const override { return {}; }

 private:
  struct Stream {
    Pipeline pipeline;
    Buffer buffer;
  };

  [[nodiscard]] Shard chunked(Shard shard) const {
    const std::uint64_t most = shard.scatter ? shard.scatter.block_words() : shard.words;
    shard.chunk = workload_.chunk_words == 0 ? most : std::min(workload_.chunk_words, most);
    return shard;
  }

  // The two ends of a link need the same layout, so every rank makes room for every ring.
  [[nodiscard]] Shard size_rings() const {
    const Schedule& schedule = *replay_.schedule;
    std::vector<std::set<std::uint32_t>> ring_sizes;
    for (const NamedGroups& groups : schedule.groups) {
      std::set<std::uint32_t>& sizes = ring_sizes.emplace_back();
      for (const RankList& group : groups.members) {
        if (is_whole_ring(group, replay_.reduction)) sizes.insert(group.size());
      }
    }
    std::map<std::uint32_t, std::uint64_t> largest_segment;  // By the number of segments.
    for (const ScheduledOperation& operation : schedule.operations) {
      if (!runs_on_a_ring(operation.kind)) continue;
      const std::uint64_t words =
          words_in_stream(words_of(operation, replay_.reduction), 0, workload_.streams, 0);
      for (const std::uint32_t size : ring_sizes[operation.groups]) {
        std::uint64_t& largest = largest_segment[has_root(operation.kind) ? 1 : size];
        largest = std::max(largest, RingShape{operation.kind, size, 0, words}.segment(0));
      }
    }
    Shard shard;
    for (const auto& [segments, words] : largest_segment)
      shard.words = std::max(shard.words, words);
    shard = chunked(shard);
    for (const auto& [segments, words] : largest_segment)
      shard.words = std::max(shard.words, segments * segment_stride(words, shard.chunk));
    return shard;
  }

  // The sequencer's link tells the next rank of each step. That keeps ranks in step which have no
  // other link between them, and costs no wait where they have.
  void add_sequencer(PlanBuilder& plan, Pipeline& pipeline, const Group& ranks,
                     const std::shared_ptr<const RankProgram>& program) const {
    const LinkEnd sequencer = plan.connect(
        pipeline, {.peer = ranks[ranks.after(1)], .purpose = "sequencer", .needs_progress = true});
    const LinkEnd follower = plan.connect(pipeline, {.peer = ranks[ranks.before(1)],
                                                     .listens = true,
                                                     .purpose = "sequencer",
                                                     .needs_progress = true});
    const Event previous_rank_began = plan.add_event();
    follower.await(MessageKind::Request);
    follower.post(previous_rank_began);

    sequencer.signal(MessageKind::Request);
    if (workload_.pacing) sequencer.append(step::Pace{});
    if (const auto& late = workload_.straggler; late && late->worker == ranks.rank())
      sequencer.append(step::Pause{late->seconds});
    sequencer.append(step::Generate{[program](std::uint64_t round, const StepSink& take) {
      program->generate_sequencer(round, take);
    }});
    sequencer.finish_operation(sequencer);
    sequencer.wait(previous_rank_began);
  }

  static TensorRef add_tensor(PlanBuilder& plan, Stream& stream, const TensorPlan& planned,
                              std::uint32_t weight) {
    const TensorRef tensor = plan.add_tensor(stream.buffer, planned);
    stream.pipeline.leader.during(&Program::fill)
        .append(step::Fill{tensor.index, 0, {.weight = weight}});
    return tensor;
  }

  [[nodiscard]] Shard own_shard(const ScheduledLink& link, std::uint32_t receiver) const {
    constexpr std::uint64_t kOriginsApart = 1'000'003;
    Shard shard{.origin = (receiver + 1) * kOriginsApart, .words = link.most_words};
    if (link.page_words > 0) {
      // A single page could land nowhere else.
      shard.words = std::max(shard.words, 2 * link.page_words);
      shard.scatter = {link.page_words, shard.words / link.page_words, 1};
    }
    return chunked(shard);
  }

  LinkRequest request_for(PlanBuilder& plan, Stream& stream, TaskId peer, ScheduledLink& link,
                          RankProgram& program) const {
    constexpr std::array kPurposes{"reduce-scatter", "all-gather", "exchange", "send"};
    const std::uint32_t weight = weight_of_rank(program.rank);
    TensorSet tensors;
    if (!link.is_on_ring()) {
      link.tensor = add_tensor(plan, stream,
                               {.name = link.sends ? "input" : "result",
                                .shard = own_shard(link, link.sends ? link.peer : program.rank),
                                .holds_outgoing_pages = link.sends && link.page_words > 0},
                               link.sends ? weight : 0);
      tensors = {link.tensor};
    } else {
      if (!program.rings.contains(link.stream)) {
        program.rings[link.stream] = {
            add_tensor(plan, stream, {.name = "input", .shard = ring_shard_}, weight),
            add_tensor(plan, stream, {.name = "result", .shard = ring_shard_}, 0), plan.add_event(),
            plan.add_event()};
      }
      const RingBuffers& ring = program.rings.at(link.stream);
      tensors = link.use == LinkUse::RingReduce ? TensorSet{ring.input, ring.result}
                                                : TensorSet{ring.result};
    }
    return {.peer = peer,
            .listens = !link.sends,
            .purpose = kPurposes.at(static_cast<std::size_t>(link.use)),
            .outgoing = link.sends ? tensors : TensorSet{},
            .incoming = link.sends ? TensorSet{} : tensors,
            .lands = !link.sends && link.use != LinkUse::RingReduce,
            .needs_progress = true,
            .needs_copy = link.page_words > 0 && !replay_.displaces};
  }

  void index_operations(RankProgram& program) const {
    program.time_totals = TimeTotals(*replay_.schedule).of_operation;
    for (const std::uint32_t operation : replay_.schedule->sequence_of(program.rank).distinct)
      program.blocking_links[operation];
    for (std::uint32_t index = 0; index < program.links.size(); ++index) {
      if (program.links[index].is_asynchronous()) continue;
      for (const auto& [operation, words] : program.links[index].words_by_operation)
        program.blocking_links[operation].push_back(index);
    }
  }

  const Replay& replay_;
  Shard ring_shard_;
};

}  // namespace

std::unique_ptr<Pattern> make_schedule(const Workload& workload, const Strategy& /*strategy*/) {
  return std::make_unique<SchedulePattern>(workload);
}

}  // namespace psbench::bench
