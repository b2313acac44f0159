// All-reduce by recursive doubling, for small vectors: in step k, ranks whose numbers differ in bit
// k swap their sums so far, and add. Ranks beyond the largest power of two first hand their input
// to one within it, and get the result back.
//
// Nothing is acknowledged. Every sum has a tensor of its own with two copies, and a partner's
// message of the next round shows that it has read this round's.
#include <bit>

#include "psbench/bench/patterns/collectives/collective.h"

namespace psbench::bench {
namespace {

constexpr std::uint32_t kCopies = 2;

class Doubling final : public Collective {
 public:
  explicit Doubling(const Workload& workload)
      : Collective(workload), core_(std::bit_floor(ranks_)) {
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream)
      stripes_.push_back(workload.stripe(0, stream));
  }

  [[nodiscard]] TaskPlan plan(TaskId task) const override {
    const std::vector<Swap> swaps = swaps_of(task.index);
    TaskPlan plan{.pipelines = workload_.streams, .counters = counters(swaps) * workload_.streams};
    for (std::uint32_t stream = 0; stream < workload_.streams; ++stream) {
      const Seat seat = seat_of(task, stream, swaps);
      TensorPlan tensor = input_tensor(seat, stripes_[stream]);
      tensor.copies = kCopies;
      for (std::size_t level = 0; level <= swaps.size(); ++level) {
        if (level > 0) tensor.name = level == swaps.size() ? "result" : "partial sum";
        tensor.offset = level * padded(tensor.bytes());
        plan.tensors.push_back(tensor);
      }
      for (std::uint32_t level = 0; const Swap& swap : swaps) {
        const auto add_link = [&](std::uint32_t from, std::uint32_t to, std::uint32_t sum) {
          const std::uint64_t id = (std::uint64_t{stream} * ranks_ + from) * ranks_ + to;
          const WindowPlan window = window_on(plan.tensors[seat.first_tensor + sum]);
          plan.links.push_back(link_plan(
              seat, {from, to, id, "doubling", window, to >= core_, stripes_[stream].chunk}));
        };
        add_link(seat.rank, swap.partner, swap.sent);
        add_link(swap.partner, seat.rank, ++level);
      }
    }
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    const std::vector<Swap> swaps = swaps_of(task.index);
    const auto levels = static_cast<std::uint32_t>(swaps.size());
    const Seat seat = seat_of(task, link / (2 * levels), swaps);
    const std::uint32_t level = link / 2 % levels;
    const std::uint32_t input = seat.first_tensor;
    const auto ready = [&](std::uint32_t sum) {
      return sum == 0 ? seat.begun() : seat.counter(sum - 1);
    };
    const auto whole = [&](std::uint32_t sum) {
      return Transfer{input + sum, 0, stripes_[seat.stream].words, 0, kCopies};
    };

    Program program;
    Steps& steps = program.operation;
    if (link % 2 == 1) {
      steps = {step::Wait{ready(level)}, seat.rank >= core_
                                             ? Step(step::Land{whole(level + 1)})
                                             : step::Add{whole(level + 1), input + level}};
      steps.emplace_back(step::Post{ready(level + 1)});
      if (level + 1 == levels)
        steps.insert(steps.end(), {step::SpotCheck{input + levels, 0, result()}, done(seat)});
      return program;
    }
    if (link == seat.first_link) steps = opening(seat, input);
    const std::uint32_t sent = swaps[level].sent;
    if (sent > 0) steps.emplace_back(step::Wait{ready(sent)});
    steps.emplace_back(step::Send{whole(sent)});
    if (link != seat.first_link) {
      steps.emplace_back(done(seat));
      return program;
    }
    close(seat, levels, steps);
    program.fill = {step::Fill{input, 0, first_input(seat.rank)}};
    for (std::uint32_t sum = 1; sum <= levels; ++sum)
      program.fill.emplace_back(step::Fill{.tensor = input + sum});
    if (seat.rank >= core_) program.refill = {program.fill.back()};
    program.verify = {step::Verify{input + levels, 0, result()},
                      step::Verify{input, 0, input_of(seat.rank)}};
    return program;
  }

  [[nodiscard]] const std::vector<Shard>& stripes() const override { return stripes_; }

  [[nodiscard]] Accounting accounting() const override {
    Accounting figures = Collective::accounting();
    const double adds = core_ * std::countr_zero(core_) + ranks_ - core_;
    figures.adds_per_payload_byte = adds / ranks_;
    return figures;
  }

 private:
  // A link out and a link in. What comes in makes the next sum, and the input is sum 0.
  struct Swap {
    std::uint32_t partner = 0;
    std::uint32_t sent = 0;
  };

  [[nodiscard]] std::vector<Swap> swaps_of(std::uint32_t rank) const {
    if (rank >= core_) return {{rank - core_, 0}};
    std::vector<Swap> swaps;
    if (rank + core_ < ranks_)
      swaps.push_back({rank + core_, 1 + static_cast<std::uint32_t>(std::countr_zero(core_))});
    for (std::uint32_t bit = 1; bit < core_; bit *= 2)
      swaps.push_back({rank ^ bit, static_cast<std::uint32_t>(swaps.size())});
    return swaps;
  }

  static std::uint32_t counters(const std::vector<Swap>& swaps) {
    return kCommonCounters + swaps.size();
  }

  static Seat seat_of(TaskId task, std::uint32_t stream, const std::vector<Swap>& swaps) {
    const auto levels = static_cast<std::uint32_t>(swaps.size());
    return {task.index, stream, 2 * levels * stream, (levels + 1) * stream,
            counters(swaps) * stream};
  }

  std::uint32_t core_;  // The ranks that swap.
  std::vector<Shard> stripes_;
};

}  // namespace

std::unique_ptr<Pattern> make_doubling(const Workload& workload) {
  return std::make_unique<Doubling>(workload);
}

}  // namespace psbench::bench
