// The collectives in one hop for each phase, for ranks that all reach each other equally well.
// Each rank takes its peers in order of distance, so that no two begin with the same one.
#include "psbench/bench/patterns/collectives/algorithm.h"

namespace psbench::bench {
namespace {

// Every rank sends each segment to its owner, which adds them to its own in turn.
void reduce_at_owners(Operation& operation, const Group& ranks, const Operands& data,
                      bool in_all_reduce) {
  const Flow flow{"reduce-scatter",
                  {data.input},
                  false,
                  in_all_reduce ? Handshake::None : Handshake::Acknowledge};
  for (std::uint32_t distance = 1; distance < ranks.size(); ++distance) {
    const std::uint32_t owner = ranks.after(distance);
    const std::uint32_t sender = ranks.before(distance);
    const LinkEnd out = operation.link_to(ranks[owner], flow);
    const LinkEnd in = operation.link_from(ranks[sender], flow);
    for (const kernels::Range slice : data.slices) {
      out.send(data.input[data.segment(slice, owner)]);
      in.receive_and_add(data.input[data.segment(slice, ranks.rank())],
                         distance == 1 ? data.input : data.result, data.result,
                         data.sum_of(sender));
    }
  }
}

// Every owner sends its segments to every other rank.
void gather_from_owners(Operation& operation, const Group& ranks, const Operands& data,
                        bool in_all_reduce) {
  const Flow flow{"all-gather", {data.result}, true, Handshake::Acknowledge};
  for (std::uint32_t distance = 1; distance < ranks.size(); ++distance) {
    if (ranks.rank() < data.owners) {
      const LinkEnd out = operation.link_to(ranks[ranks.after(distance)], flow);
      for (const kernels::Range slice : data.slices) {
        const kernels::Range own = data.segment(slice, ranks.rank());
        if (distance == 1 && !in_all_reduce) out.copy(data.input[own], data.result);
        out.send(data.result[own]);
      }
    }
    if (const std::uint32_t owner = ranks.before(distance); owner < data.owners) {
      const LinkEnd in = operation.link_from(ranks[owner], flow);
      const Arrival due = in_all_reduce ? data.sum_of(0, ranks.size()) : data.sum_of(owner);
      for (const kernels::Range slice : data.slices)
        in.receive(data.result[data.segment(slice, owner)], due);
    }
  }
}

}  // namespace

const Algorithm kDirect{
    .name = "direct", .reduce = reduce_at_owners, .gather = gather_from_owners, .scatters = true};

}  // namespace psbench::bench
