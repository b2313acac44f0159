// The collectives in one hop for each phase, for ranks that all reach each other equally well.
//
// To reduce, every rank sends each segment to its owner, which adds them to its own in turn. To
// gather, the owner sends its segment to every rank. Each phase has a link each way with every
// peer.
#include "psbench/bench/patterns/collectives/sliced.h"

namespace psbench::bench {
namespace {

class Direct final : public SlicedCollective {
 public:
  explicit Direct(const Workload& workload)
      : SlicedCollective(workload),
        peers_(ranks_ - 1),
        links_(2 * peers_ * (reduces_ && gathers_ ? 2 : 1)) {}

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    constexpr std::uint64_t kStepsForASegment = 7;
    TaskPlan plan{.pipelines = workload_.streams,
                  .counters = counters() * workload_.streams,
                  .steps = kStepsForASegment * segments() * ranks_ / owners_};
    for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
      const Seat seat = seat_of(task, stream);
      add_tensors(seat, plan);
      for (std::uint32_t link = 0; link < links_; ++link) {
        const End end = end_of(seat, link);
        const auto [from, to] =
            end.sends ? std::pair(seat.rank, end.peer) : std::pair(end.peer, seat.rank);
        const std::uint64_t id = (std::uint64_t{stream} * ranks_ + from) * ranks_ + to;
        plan.links.push_back(link_plan(seat, channel(seat, from, to, id, end.gathering)));
      }
    }
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    const Seat seat = seat_of(task, link / links_);
    const End end = end_of(seat, link % links_);
    const bool leads = link == seat.first_link;
    Program program{.operation =
                        leads ? opening(seat, input(seat)) : Steps{step::Wait{seat.begun()}}};
    Steps& steps = program.operation;
    if (end.sends) {
      send(seat, end, steps);
    } else {
      receive(seat, end, steps);
    }
    if (end.gathering || !gathers_) acknowledge(seat, end, steps);
    if (leads) {
      close(seat, 2ULL * peers_, steps);
      fill_and_verify(seat, program);
    }
    return program;
  }

 private:
  // After these comes one for each peer, which rises with the own segments that have its input.
  enum : std::uint8_t { kReceived, kChecked, kCounters };

  struct End {
    std::uint32_t turn = 0;  // Among the peers.
    std::uint32_t peer = 0;
    bool sends = false;
    bool gathering = false;
  };

  [[nodiscard]] std::uint32_t counters() const { return kCommonCounters + kCounters + peers_; }

  [[nodiscard]] Seat seat_of(TaskId task, std::uint32_t stream) const {
    return {task.index, stream, links_ * stream, kTensors * stream, counters() * stream};
  }

  // In each turn, every rank sends to another peer.
  [[nodiscard]] End end_of(const Seat& seat, std::uint32_t link) const {
    const std::uint32_t turn = link / 2 % peers_;
    const bool sends = link % 2 == 0;
    return {turn, (seat.rank + (sends ? turn + 1 : peers_ - turn)) % ranks_, sends,
            gathers_ && link >= links_ - 2 * peers_};
  }

  [[nodiscard]] std::vector<kernels::Range> segments_of(const Seat& seat,
                                                        std::uint32_t owner) const {
    std::vector<kernels::Range> owned;
    for (const kernels::Range slice : slices(seat)) {
      if (const kernels::Range segment = segment_of(slice, owner); segment.count() > 0)
        owned.push_back(segment);
    }
    return owned;
  }

  // Rises as the own segments become final.
  [[nodiscard]] std::uint32_t finished(const Seat& seat) const {
    return seat.counter(kCounters + peers_ - 1);
  }

  void send(const Seat& seat, const End& end, Steps& steps) const {
    const std::vector<kernels::Range> sent =
        segments_of(seat, end.gathering ? seat.rank : end.peer);
    for (std::uint64_t count = 0; const kernels::Range& segment : sent) {
      if (!reduces_ && end.turn == 0) {
        steps.insert(steps.end(),
                     {step::Copy{result(seat), input(seat), segment.begin, segment.end},
                      step::Post{finished(seat)}});
      }
      if (end.gathering) steps.emplace_back(step::Wait{finished(seat), ++count, sent.size()});
      steps.emplace_back(
          step::Send{{end.gathering ? result(seat) : input(seat), segment.begin, segment.end}});
    }
  }

  void receive(const Seat& seat, const End& end, Steps& steps) const {
    const std::vector<kernels::Range> due = segments_of(seat, end.gathering ? end.peer : seat.rank);
    const std::uint32_t added = seat.counter(kCounters + end.turn);
    for (std::uint64_t count = 0; const kernels::Range& segment : due) {
      const Transfer transfer{result(seat), segment.begin, segment.end};
      if (end.gathering) {
        steps.emplace_back(step::Land{transfer, {result_from(end.peer)}});
        continue;
      }
      if (end.turn > 0) steps.emplace_back(step::Wait{added - 1, ++count, due.size()});
      steps.insert(
          steps.end(),
          {step::Add{transfer, end.turn > 0 ? result(seat) : input(seat), {input_of(end.peer)}},
           step::Post{added}});
    }
  }

  // Once it has its answer, a peer may overwrite what it sent, and what it sent it to.
  void acknowledge(const Seat& seat, const End& end, Steps& steps) const {
    if (end.sends) {
      steps.insert(steps.end(), {step::Await{MessageKind::Read}, done(seat)});
      return;
    }
    steps.emplace_back(step::Post{seat.counter(kReceived)});
    if (end.turn == 0) {
      const std::uint64_t own = segments_of(seat, seat.rank).size();
      steps.insert(steps.end(), {step::Wait{seat.counter(kReceived), peers_, peers_},
                                 step::Wait{finished(seat), own, own}});
      spot_check(seat, steps);
      steps.emplace_back(step::Post{seat.counter(kChecked)});
    }
    steps.insert(steps.end(),
                 {step::Wait{seat.counter(kChecked)}, step::Signal{MessageKind::Read}, done(seat)});
  }

  std::uint32_t peers_;
  std::uint32_t links_;  // Of each stream.
};

}  // namespace

std::unique_ptr<Pattern> make_direct(const Workload& workload) {
  return std::make_unique<Direct>(workload);
}

}  // namespace psbench::bench
