// All-reduce by recursive doubling, for small vectors: in step k, ranks whose numbers differ in bit
// k swap their sums so far, and add. Ranks beyond the largest power of two, the core, first hand
// their input to one within it, and get the result back.
//
// Nothing is acknowledged. Every sum has a tensor of its own with two copies, and a partner's
// message of the next round shows that it has read this round's.
#include <bit>

#include "psbench/bench/patterns/collectives/algorithm.h"

namespace psbench::bench {
namespace {

// Before the step of this bit, a rank has summed its aligned block of the core, and the ranks
// beyond the core that handed their inputs to that block.
Arrival sum_before(std::uint32_t bit, std::uint32_t rank, const Group& ranks,
                   const Operands& data) {
  const std::uint32_t first = rank / bit * bit;
  const std::uint32_t first_beyond = first + std::bit_floor(ranks.size());
  const std::uint32_t beyond = std::min(bit, ranks.size() - std::min(ranks.size(), first_beyond));
  return {
      data.weights.contents(data.weights.of(first, bit) + data.weights.of(first_beyond, beyond))};
}

void doubling_all_reduce(Operation& operation, const Group& ranks, const Operands& data,
                         bool /*in_all_reduce*/) {
  const std::uint32_t rank = ranks.rank();
  const std::uint32_t core = std::bit_floor(ranks.size());
  if (rank >= core) {
    const auto [out, in] =
        operation.swap_with(ranks[rank - core], data.input, {"doubling", {data.result}, true});
    out.send(data.input.whole());
    return in.receive(data.result.whole(), data.sum_of(0, ranks.size()));
  }

  const auto partial_sum = [&] {
    return operation.add_output("partial sum", data.input.plan.shard, data.input.plan.copies);
  };
  TensorRef sum = data.input;
  std::optional<LinkEnd> to_outsider;
  if (rank + core < ranks.size()) {
    sum = partial_sum();
    const auto [out, in] =
        operation.swap_with(ranks[rank + core], data.result, {"doubling", {sum}});
    in.receive_and_add(sum.whole(), data.input, sum, data.sum_of(rank + core));
    to_outsider = out;
  }
  for (std::uint32_t bit = 1; bit < core; bit *= 2) {
    const TensorRef next = 2 * bit == core ? data.result : partial_sum();
    const auto [out, in] = operation.swap_with(ranks[rank ^ bit], sum, {"doubling", {next}});
    out.send(sum.whole());
    in.receive_and_add(next.whole(), sum, next, sum_before(bit, rank ^ bit, ranks, data));
    sum = next;
  }
  if (to_outsider) to_outsider->send(data.result.whole());
}

std::uint32_t doubling_additions(std::uint32_t ranks) {
  const std::uint32_t core = std::bit_floor(ranks);
  return core * std::countr_zero(core) + ranks - core;
}

}  // namespace

const Algorithm kDoubling{.name = "doubling",
                          .reduce = doubling_all_reduce,
                          .copies = 2,
                          .additions = doubling_additions};

}  // namespace psbench::bench
