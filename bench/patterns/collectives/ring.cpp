// The collectives on a ring. A link either adds its payloads or lands them, so each phase has links
// of its own: one to the next rank, and one from the previous.
#include "psbench/bench/patterns/collectives/algorithm.h"

namespace psbench::bench {
namespace {

template <class Visit>
void for_each_hop(const Group& ranks, const Operands& data, Visit visit) {
  for (auto left = data.slices; !left.empty();) {
    const auto batch = left.first(std::min(kSlicesInFlight, left.size()));
    for (std::uint32_t hop = 1; hop < ranks.size(); ++hop) {
      for (const kernels::Range slice : batch) visit(hop, slice);
    }
    left = left.subspan(batch.size());
  }
}

// A segment makes n - 1 hops that end at its owner, and gains an input at each.
void ring_reduce_scatter(Operation& operation, const Group& ranks, const Operands& data,
                         bool in_all_reduce) {
  const Flow flow{"reduce-scatter",
                  {data.input, data.result},
                  false,
                  in_all_reduce ? Handshake::None : Handshake::Acknowledge};
  const LinkEnd next = operation.link_to(ranks[ranks.after(1)], flow);
  const LinkEnd previous = operation.link_from(ranks[ranks.before(1)], flow);
  for_each_hop(ranks, data, [&](std::uint32_t hop, kernels::Range slice) {
    const TensorRef& sum_so_far = hop == 1 ? data.input : data.result;
    next.send(sum_so_far[data.segment(slice, ranks.before(hop))]);
    previous.receive_and_add(sum_so_far[data.segment(slice, ranks.before(hop + 1))], data.input,
                             data.result, data.sum_of(ranks.before(hop), hop));
  });
}

// A segment makes n - 1 hops from its owner. With one owner, the ring is a pipelined chain.
void ring_all_gather(Operation& operation, const Group& ranks, const Operands& data,
                     bool in_all_reduce) {
  // A new sum needs the receiver's new input, so it cannot arrive early. A mere copy could.
  const Flow flow{"all-gather",
                  {data.result},
                  true,
                  in_all_reduce || ranks.size() == 2 ? Handshake::Acknowledge : Handshake::Request};
  const bool chain = data.owners == 1;
  std::optional<LinkEnd> next;
  std::optional<LinkEnd> previous;
  if (!chain || ranks.after(1) != 0) next = operation.link_to(ranks[ranks.after(1)], flow);
  if (!chain || ranks.rank() != 0) previous = operation.link_from(ranks[ranks.before(1)], flow);
  for_each_hop(ranks, data, [&](std::uint32_t hop, kernels::Range slice) {
    const kernels::Range sent = data.segment(slice, ranks.before(hop - 1));
    if (next && hop == 1 && !in_all_reduce) next->copy(data.input[sent], data.result);
    if (next) next->send(data.result[sent]);
    const std::uint32_t owner = ranks.before(hop);
    if (previous) {
      previous->receive(data.result[data.segment(slice, owner)],
                        in_all_reduce ? data.sum_of(0, ranks.size()) : data.sum_of(owner));
    }
  });
}

}  // namespace

const Algorithm kRing{
    .name = "ring", .reduce = ring_reduce_scatter, .gather = ring_all_gather, .scatters = true};

}  // namespace psbench::bench
