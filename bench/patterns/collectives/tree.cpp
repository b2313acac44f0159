// Broadcast and all-reduce on a binary tree whose root is rank 0. The slices follow each other
// through the tree, so a rank forwards one while it receives the next.
#include "psbench/bench/patterns/collectives/algorithm.h"

namespace psbench::bench {
namespace {

// A subtree is a run of ranks that begins with its root. Its sum is then one that RankWeights keeps
// exact, and the ranks of one host mostly talk to each other.
struct Subtree {
  std::uint32_t root = 0;
  std::uint32_t size = 0;

  [[nodiscard]] std::vector<Subtree> children() const {
    std::vector<Subtree> halves{{root + 1, size / 2}, {root + 1 + size / 2, (size - 1) / 2}};
    std::erase_if(halves, [](Subtree half) { return half.size == 0; });
    return halves;
  }
};

struct Neighbours {
  std::optional<TaskId> parent;
  std::vector<Subtree> children;
};

Neighbours neighbours_in(const Group& ranks) {
  std::optional<TaskId> parent;
  Subtree own{0, ranks.size()};
  while (own.root != ranks.rank()) {
    parent = ranks[own.root];
    const std::vector<Subtree> halves = own.children();
    own = ranks.rank() >= halves.back().root ? halves.back() : halves.front();
  }
  return {parent, own.children()};
}

// Each rank adds its children's sums to its input, and sends that to its parent.
void reduce_to_root(Operation& operation, const Group& ranks, const Operands& data,
                    bool /*in_all_reduce*/) {
  const auto [parent, children] = neighbours_in(ranks);
  const TensorRef* sum = &data.input;
  for (const Subtree child : children) {
    const LinkEnd in = operation.link_from(ranks[child.root], {"reduce", {data.result}});
    for (const kernels::Range slice : data.slices)
      in.receive_and_add(data.result[slice], *sum, data.result,
                         data.sum_of(child.root, child.size));
    sum = &data.result;
  }
  if (!parent) return;
  const LinkEnd out = operation.link_to(*parent, {"reduce", {*sum}});
  for (const kernels::Range slice : data.slices) out.send((*sum)[slice]);
}

// Each rank receives the result from its parent, and passes it on to its children.
void send_from_root(Operation& operation, const Group& ranks, const Operands& data,
                    bool in_all_reduce) {
  const auto [parent, children] = neighbours_in(ranks);
  // A new sum needs the receiver's new input, so it cannot arrive early. A mere copy could.
  const auto flow_to = [&](bool forwards) {
    return Flow{"broadcast",
                {data.result},
                true,
                forwards && !in_all_reduce ? Handshake::Request : Handshake::Acknowledge};
  };
  if (parent) {
    const LinkEnd in = operation.link_from(*parent, flow_to(!children.empty()));
    for (const kernels::Range slice : data.slices)
      in.receive(data.result[slice], data.sum_of(0, in_all_reduce ? ranks.size() : 1));
  }
  bool has_result = parent || in_all_reduce;
  for (const Subtree child : children) {
    const LinkEnd out = operation.link_to(ranks[child.root], flow_to(child.size > 1));
    for (const kernels::Range slice : data.slices) {
      if (!has_result) out.copy(data.input[slice], data.result);
      out.send(data.result[slice]);
    }
    has_result = true;
  }
}

}  // namespace

const Algorithm kTree{.name = "tree", .reduce = reduce_to_root, .gather = send_from_root};

}  // namespace psbench::bench
