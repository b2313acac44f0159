// One rank's part in one stream of a collective operation, which may run several algorithms in
// turn.
#pragma once

#include <vector>

#include "psbench/bench/patterns/plan_builder.h"

namespace psbench::bench {

/// What keeps a link's next round from overwriting data that is still in use.
enum class Handshake : std::uint8_t {
  None,         ///< Later messages of the algorithm prove that the payload was read.
  Acknowledge,  ///< The receiver confirms each round.
  Request,      ///< The receiver also asks for each round, because it forwards what it receives.
};

/// A one-way link. Both of its ends describe it alike.
struct Flow {
  const char* purpose = "";
  TensorSet tensors;
  bool lands = false;  ///< Whether the receiver keeps the payloads as they are, or adds them.
  Handshake handshake = Handshake::None;
};

class Operation {
 public:
  Operation(PlanBuilder& plan, const Workload& workload, std::uint32_t stream);

  /// Adds a tensor that holds these contents in each round. Inputs must come before all links.
  TensorRef add_input(const Shard& shard, const ContentsByRound& contents,
                      std::uint32_t copies = 1);
  TensorRef add_output(const char* name, const Shard& shard, std::uint32_t copies = 1);

  LinkEnd link_to(TaskId peer, const Flow& flow);
  LinkEnd link_from(TaskId peer, const Flow& flow);
  /// Returns the outgoing and the incoming link for swapping a tensor. They are the same link if
  /// the transport lets both ends send that much at once.
  std::pair<LinkEnd, LinkEnd> swap_with(TaskId peer, const TensorRef& sent, const Flow& incoming);

  /// States what these parts of an output must hold once all transfers have been planned.
  void expect(const TensorRef& output, const Parts& parts, const ContentsByRound& contents);
  void end();

  [[nodiscard]] std::size_t links() const { return links_.size(); }

 private:
  LinkEnd connect(LinkRequest request, Handshake handshake);

  PlanBuilder& plan_;
  const Workload& workload_;
  Pipeline pipeline_;
  Buffer buffer_;
  Event begun_;
  std::vector<LinkEnd> links_;
  std::vector<std::pair<LinkEnd, bool>> acknowledged_;  // The flag is set where this end receives.
};

}  // namespace psbench::bench
