#include "psbench/transport/ucx/send_queue.h"

#include <bit>
#include <utility>

namespace psbench::transport::ucx {

SendQueue::SendQueue(const Peer& peer, const Window& outbox, std::uint64_t depth)
    : peer_(peer), outbox_(outbox.data()), addresses_(std::bit_ceil(depth)) {
  if (!outbox) return;
  with_data_ = from_outbox_ = params_for(outbox.region);
  if (outbox.region->kind() != MemoryKind::Host) {  // Eager data would arrive in host memory.
    with_data_.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    with_data_.flags = UCP_AM_SEND_FLAG_RNDV;
  }
}

void SendQueue::send_frame(const Frame& frame, bool with_piece) {
  // A low UCX_RNDV_THRESH would otherwise choose rendezvous, which needs the peer's progress.
  static constexpr ucp_request_param_t kEager{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                              .flags = UCP_AM_SEND_FLAG_EAGER};
  FrameSend& send = *next_frame_;
  std::span<const std::byte> header = std::as_bytes(std::span(&send.envelope, 1));
  if (with_piece && BriefEnvelope::can_hold(frame)) {
    send.brief = BriefEnvelope::of({frame, peer_.link});
    header = std::as_bytes(std::span(&send.brief, 1));
  } else {
    send.envelope = {frame, peer_.link};
  }
  const Message& piece = frame.pieces.first;
  send.request = {
      ucp_am_send_nbx(peer_.endpoint, peer_.has_inbox ? kLandingHandler : kLendingHandler,
                      header.data(), header.size(), with_piece ? outbox_ + piece.offset : nullptr,
                      with_piece ? piece.size : 0, with_piece ? &with_data_ : &kEager),
      "ucp_am_send_nbx"};
  if (!send.request.done())
    frames_.push_back(std::exchange(next_frame_, std::make_unique<FrameSend>()));
}

void SendQueue::send_frame_after_puts(const Frame& frame) {
  const ucp_request_param_t defaults{};
  held_.push_back({frame,
                   {ucp_ep_flush_nbx(peer_.endpoint, &defaults), "ucp_ep_flush_nbx"},
                   completed_ + pieces_.size()});
  progress();
}

bool SendQueue::progress() {
  bool worked = false;
  for (; !pieces_.empty() && pieces_.front().done(); worked = true, ++completed_)
    pieces_.pop_front();
  // Before UCX 1.21, a flush does not wait for the cuda_ipc lane's puts, so they are counted too.
  for (; !held_.empty(); worked = true, held_.pop_front()) {
    const HeldFrame& oldest = held_.front();
    if (completed_ < oldest.pieces_before || !oldest.flush.done()) break;
    send_frame(oldest.frame, false);
  }
  while (!frames_.empty() && frames_.front()->request.done()) frames_.pop_front();
  return worked;
}

void SendQueue::abandon() {
  pieces_.clear();
  held_.clear();
  next_frame_->request = {};  // A send that threw may have left one.
  for (const std::unique_ptr<FrameSend>& send : frames_) send->request = {};
}

}  // namespace psbench::transport::ucx
