// All-to-all: part j of rank i's input becomes part i of rank j's result. Each part is a tensor,
// whose values depend on both ranks, and each pair of ranks has a link each way.
#include "psbench/bench/patterns/collectives/collective.h"

namespace psbench::bench {
namespace {

class AllToAll final : public Collective {
 public:
  explicit AllToAll(const Workload& workload) : Collective(workload), links_(2 * (ranks_ - 1)) {
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      for (std::uint32_t to = 0; to < ranks_; ++to)
        parts_.push_back(workload.stripe(0, stream).part(ranks_, to));
    }
  }

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    TaskPlan plan{.pipelines = workload_.streams, .counters = kCommonCounters * workload_.streams};
    for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
      const Seat seat = seat_of(task, stream);
      std::uint64_t offset = 0;
      for (std::uint32_t index = 0; index < 2 * ranks_; ++index) {
        const auto [from, to] = ranks_at(seat, index);
        TensorPlan& tensor = plan.tensors.emplace_back(input_tensor(seat, part(seat, from, to)));
        if (index % 2 == 1) tensor.name = "result";
        tensor.offset = offset;
        offset += padded(tensor.bytes());
        if (from == to) continue;
        const std::uint64_t id = (std::uint64_t{stream} * ranks_ + from) * ranks_ + to;
        plan.links.push_back(link_plan(
            seat, {from, to, id, "all-to-all", window_on(tensor), true, tensor.shard.chunk}));
      }
    }
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    const Seat seat = seat_of(task, link / links_);
    const bool sends = link % 2 == 0;
    const std::uint32_t tensor = seat.first_tensor + link % links_;
    const auto [from, to] = ranks_at(seat, link % links_);
    const Transfer whole{.tensor = tensor, .end = part(seat, from, to).words};

    Program program;
    Steps& steps = program.operation;
    hold(tensor, from, sends, program);
    if (!sends) {
      steps = {step::Wait{seat.begun()}, step::Land{whole, {input_of(from)}},
               step::SpotCheck{tensor, 0, input_of(from)}, step::Signal{MessageKind::Read},
               done(seat)};
      return program;
    }
    steps = link == seat.first_link
                ? opening(seat, tensor)
                : Steps{step::Wait{seat.begun()}, step::Stamp{tensor, 0, input_of(from)}};
    steps.emplace_back(step::Send{whole});
    if (link == seat.first_link) keep_own_part(seat, program);
    steps.insert(steps.end(), {step::Await{MessageKind::Read}, done(seat)});
    if (link == seat.first_link) close(seat, links_, steps);
    return program;
  }

  [[nodiscard]] const std::vector<Shard>& stripes() const override { return parts_; }

 private:
  [[nodiscard]] Seat seat_of(TaskId task, std::uint32_t stream) const {
    return {task.index, stream, links_ * stream, 2 * ranks_ * stream, kCommonCounters * stream};
  }

  // The sender and the receiver of a seat's tensor, and of the link with the same number. Inputs
  // and results alternate, and the last two are the rank's own part.
  [[nodiscard]] std::pair<std::uint32_t, std::uint32_t> ranks_at(const Seat& seat,
                                                                 std::uint32_t index) const {
    const std::uint32_t distance = index / 2 + 1;
    if (index % 2 == 0) return {seat.rank, (seat.rank + distance) % ranks_};
    return {(seat.rank + ranks_ - distance) % ranks_, seat.rank};
  }

  // Empty if the vector has fewer words than there are ranks, and `to` is among the last.
  [[nodiscard]] Shard part(const Seat& seat, std::uint32_t from, std::uint32_t to) const {
    Shard shard = parts_[seat.stream * ranks_ + to];
    shard.origin += from * (workload_.words | 1U);
    return shard;
  }

  void hold(std::uint32_t tensor, std::uint32_t from, bool is_input, Program& program) const {
    program.fill.emplace_back(step::Fill{tensor, 0, is_input ? first_input(from) : Contents{}});
    if (!is_input) program.refill.push_back(program.fill.back());
    program.verify.emplace_back(step::Verify{tensor, 0, input_of(from)});
  }

  void keep_own_part(const Seat& seat, Program& program) const {
    const std::uint32_t input = seat.first_tensor + links_;
    hold(input, seat.rank, true, program);
    hold(input + 1, seat.rank, false, program);
    const std::uint64_t words = part(seat, seat.rank, seat.rank).words;
    program.operation.insert(program.operation.end(), {step::Stamp{input, 0, input_of(seat.rank)},
                                                       step::Copy{input + 1, input, 0, words}});
  }

  std::uint32_t links_;       // Of each stream.
  std::vector<Shard> parts_;  // In the order of the streams, then of the receivers.
};

}  // namespace

std::unique_ptr<Pattern> make_alltoall(const Workload& workload) {
  return std::make_unique<AllToAll>(workload);
}

}  // namespace psbench::bench
