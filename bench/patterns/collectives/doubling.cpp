// All-reduce by recursive doubling, for small vectors: in step k, ranks whose numbers differ in bit
// k swap their sums so far, and add. Ranks beyond the largest power of two first hand their input
// to one within it, and get the result back.
//
// Nothing is acknowledged. Every sum has a tensor of its own with two copies, and a partner's
// message of the next round shows that it has read this round's.
//
// A swap takes a link each way, or only one where both ends may send at once. That spares a rank
// the switching between the two, and lets TCP's acknowledgements ride on the data.
#include <algorithm>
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
    const bool duplex = std::all_of(stripes_.begin(), stripes_.end(), [&](const Shard& stripe) {
      return stripe.chunks() == 1 && stripe.bytes() <= workload.duplex_bytes;
    });
    links_in_a_swap_ = duplex ? 1 : 2;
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
        const auto one_way = [&](std::uint32_t from, std::uint32_t to, std::uint32_t sum) {
          const std::uint64_t id = (std::uint64_t{stream} * ranks_ + from) * ranks_ + to;
          const WindowPlan window = window_on(plan.tensors[seat.first_tensor + sum]);
          return link_plan(seat,
                           {from, to, id, "doubling", window, to >= core_, stripes_[stream].chunk});
        };
        const LinkPlan out = one_way(seat.rank, swap.partner, swap.sent);
        const LinkPlan in = one_way(swap.partner, seat.rank, ++level);
        if (links_in_a_swap_ == 1) {
          plan.links.push_back(both_ways(out, in));
        } else {
          plan.links.insert(plan.links.end(), {out, in});
        }
      }
    }
    return plan;
  }

  [[nodiscard]] Program program(TaskId task, std::uint32_t link) const override {
    const std::vector<Swap> swaps = swaps_of(task.index);
    const auto levels = static_cast<std::uint32_t>(swaps.size());
    const Seat seat = seat_of(task, link / (links_in_a_swap_ * levels), swaps);
    const std::uint32_t level = link / links_in_a_swap_ % levels;
    const std::uint32_t input = seat.first_tensor;
    const auto ready = [&](std::uint32_t sum) {
      return sum == 0 ? seat.begun() : seat.counter(sum - 1);
    };
    const auto whole = [&](std::uint32_t sum) {
      return Transfer{input + sum, 0, stripes_[seat.stream].words, 0, kCopies};
    };

    const std::uint32_t sent = swaps[level].sent;
    Steps sending;
    if (sent > 0) sending.emplace_back(step::Wait{ready(sent)});
    sending.emplace_back(step::Send{whole(sent)});
    if (level > 0) sending.emplace_back(done(seat));

    Steps receiving{step::Wait{ready(level)},
                    seat.rank >= core_ ? Step(step::Land{whole(level + 1), {result_from(0)}})
                                       : step::Add{whole(level + 1),
                                                   input + level,
                                                   {sent_by(swaps[level].partner, seat.rank)}},
                    step::Post{ready(level + 1)}};
    if (level + 1 == levels)
      receiving.insert(receiving.end(),
                       {step::SpotCheck{input + levels, 0, result_from(0)}, done(seat)});

    Program program;
    Steps& steps = program.operation;
    const auto append = [&](const Steps& more) {
      steps.insert(steps.end(), more.begin(), more.end());
    };
    if (link == seat.first_link) steps = opening(seat, input);
    if (links_in_a_swap_ == 2) {
      append(link % 2 == 0 ? sending : receiving);
    } else {
      const bool sends_last = sent > level;
      append(sends_last ? receiving : sending);
      append(sends_last ? sending : receiving);
    }
    if (link != seat.first_link) return program;
    close(seat, levels, steps);
    program.fill = {step::Fill{input, 0, first_input(seat.rank)}};
    for (std::uint32_t sum = 1; sum <= levels; ++sum)
      program.fill.emplace_back(step::Fill{.tensor = input + sum});
    if (seat.rank >= core_) program.refill = {program.fill.back()};
    program.verify = {step::Verify{input + levels, 0, result_from(0)},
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
  // What comes in makes the next sum, and the input is sum 0.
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

  // By then the sender has added up the aligned block of ranks that it does not share with the
  // receiver, and the ranks beyond the core that handed their inputs to that block.
  [[nodiscard]] ContentsByRound sent_by(std::uint32_t sender, std::uint32_t receiver) const {
    if (sender >= core_) return input_of(sender);
    const std::uint32_t size = sender ^ receiver;
    const std::uint32_t first = sender / size * size;
    const std::uint32_t beyond = std::min(size, ranks_ - std::min(ranks_, first + core_));
    return weights_.contents(weights_.of(first, size) + weights_.of(first + core_, beyond));
  }

  static std::uint32_t counters(const std::vector<Swap>& swaps) {
    return kCommonCounters + swaps.size();
  }

  static LinkPlan both_ways(const LinkPlan& out, const LinkPlan& in) {
    LinkPlan link = in;
    link.id = std::min(out.id, in.id);
    link.listens = in.id < out.id;
    link.outbox = out.outbox;
    return link;
  }

  [[nodiscard]] Seat seat_of(TaskId task, std::uint32_t stream,
                             const std::vector<Swap>& swaps) const {
    const auto levels = static_cast<std::uint32_t>(swaps.size());
    return {task.index, stream, links_in_a_swap_ * levels * stream, (levels + 1) * stream,
            counters(swaps) * stream};
  }

  std::uint32_t core_;  // The ranks that swap.
  std::vector<Shard> stripes_;
  std::uint32_t links_in_a_swap_;
};

}  // namespace

std::unique_ptr<Pattern> make_doubling(const Workload& workload) {
  return std::make_unique<Doubling>(workload);
}

}  // namespace psbench::bench
