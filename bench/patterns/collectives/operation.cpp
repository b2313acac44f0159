#include "psbench/bench/patterns/collectives/operation.h"

namespace psbench::bench {
namespace {

void send_upstream(LinkEnd link, bool receives, MessageKind kind) {
  receives ? link.signal(kind) : link.await(kind);
}

}  // namespace

Operation::Operation(PlanBuilder& plan, const Workload& workload, std::uint32_t stream)
    : plan_(plan),
      workload_(workload),
      pipeline_(plan.add_pipeline(stream)),
      buffer_(plan.add_buffer(pipeline_)),
      begun_(plan.add_event()) {
  if (workload.pacing) pipeline_.leader.append(step::Pace{});
  if (const auto& late = workload.straggler; late && late->worker == plan.task().index)
    pipeline_.leader.append(step::Pause{late->seconds});
}

TensorRef Operation::add_input(const Shard& shard, const ContentsByRound& contents,
                               std::uint32_t copies) {
  const TensorRef input =
      plan_.add_tensor(buffer_, {.name = "input", .shard = shard, .copies = copies});
  const LinkEnd leader = pipeline_.leader;
  leader.during(&Program::fill).append(step::Fill{input.index, 0, {.weight = contents(0).weight}});
  leader.append(step::Stamp{input.index, 0, contents});
  leader.during(&Program::verify).append(step::Verify{input.index, 0, contents});
  return input;
}

TensorRef Operation::add_output(const char* name, const Shard& shard, std::uint32_t copies) {
  const TensorRef output =
      plan_.add_tensor(buffer_, {.name = name, .shard = shard, .copies = copies});
  pipeline_.leader.during(&Program::fill).append(step::Fill{.tensor = output.index});
  // Copies stand in for acknowledgements, so a peer may still be reading the warm-up's last round.
  if (copies == 1)
    pipeline_.leader.during(&Program::refill).append(step::Fill{.tensor = output.index});
  return output;
}

// The leader has stamped the inputs by now, and the other links begin each round after that.
LinkEnd Operation::connect(LinkRequest request, Handshake handshake) {
  request.needs_progress = true;
  const LinkEnd link = plan_.connect(pipeline_, request);
  if (links_.empty()) {
    link.post(begun_);
  } else {
    link.wait(begun_);
  }
  if (handshake == Handshake::Request) send_upstream(link, request.listens, MessageKind::Request);
  if (handshake != Handshake::None) acknowledged_.emplace_back(link, request.listens);
  return links_.emplace_back(link);
}

LinkEnd Operation::link_to(TaskId peer, const Flow& flow) {
  return connect({.peer = peer, .purpose = flow.purpose, .outgoing = flow.tensors}, flow.handshake);
}

LinkEnd Operation::link_from(TaskId peer, const Flow& flow) {
  return connect({peer, true, flow.purpose, {}, flow.tensors, flow.lands}, flow.handshake);
}

// One link spares a rank the switching between two, and lets TCP's ACKs ride on the data.
std::pair<LinkEnd, LinkEnd> Operation::swap_with(TaskId peer, const TensorRef& sent,
                                                 const Flow& incoming) {
  if (incoming.lands)
    pipeline_.leader.during(&Program::refill).append(step::Fill{incoming.tensors.front().index});
  const Shard& shard = sent.plan.shard;
  if (shard.chunks() > 1 || shard.bytes() > workload_.duplex_bytes)
    return {link_to(peer, {incoming.purpose, {sent}}), link_from(peer, incoming)};
  const LinkEnd link = connect(
      {peer, peer < plan_.task(), incoming.purpose, {sent}, incoming.tensors, incoming.lands},
      Handshake::None);
  return {link, link};
}

void Operation::expect(const TensorRef& output, const Parts& parts,
                       const ContentsByRound& contents) {
  if (workload_.verification == Verification::Last) plan_.spot_check(output, parts, contents);
  pipeline_.leader.during(&Program::verify)
      .append(step::Verify{.tensor = output.index, .contents = contents, .parts = parts});
}

void Operation::end() {
  for (const auto& [link, receives] : acknowledged_)
    send_upstream(link, receives, MessageKind::Read);
  const Event ended = plan_.add_event();
  for (const LinkEnd link : std::span(links_).subspan(1)) link.post(ended);
  pipeline_.leader.wait(ended);
  pipeline_.leader.finish_operation(pipeline_.leader);
}

}  // namespace psbench::bench
