#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {

/// One link's sends that have not completed, and the headers that UCX reads until they have.
class SendQueue {
 public:
  /// Where the sends go. `link` is the link's number in the peer's worker.
  struct Peer {
    ucp_ep_h endpoint = nullptr;
    std::uint64_t link = 0;
    bool has_inbox = false;
  };

  SendQueue(const Peer& peer, const Window& outbox, std::uint64_t depth);

  /// With `with_piece`, the frame's only piece is the active message's data.
  void send_frame(const Frame& frame, bool with_piece);
  /// Sends the frame once all puts so far are complete at the peer. A fence would not do, since it
  /// does not order an active message after a put on another lane.
  void send_frame_after_puts(const Frame& frame);

  /// Each of these sends one piece from the outbox. `number` is the piece's own.
  void send_piece(const Message& piece, std::uint64_t number, const PieceAddress& address) {
    PieceAddress& kept = addresses_[number & (addresses_.size() - 1)] = address;
    track(ucp_am_send_nbx(peer_.endpoint, kPieceHandler, &kept, sizeof kept, outbox_ + piece.offset,
                          piece.size, &with_data_),
          "ucp_am_send_nbx");
  }
  /// Without a header, the piece belongs to the peer's first link, and follows the piece before it.
  void send_next_piece(const Message& piece) {
    track(ucp_am_send_nbx(peer_.endpoint, kPieceHandler, nullptr, 0, outbox_ + piece.offset,
                          piece.size, &with_data_),
          "ucp_am_send_nbx");
  }
  void send_tagged(const Message& piece, std::uint64_t number) {
    track(ucp_tag_send_nbx(peer_.endpoint, outbox_ + piece.offset, piece.size,
                           tag_of(peer_.link, number), &from_outbox_),
          "ucp_tag_send_nbx");
  }
  /// Returns whether the put completed within the call.
  bool put(const Message& piece, std::uint64_t remote_address, ucp_rkey_h key) {
    return track(ucp_put_nbx(peer_.endpoint, outbox_ + piece.offset, piece.size, remote_address,
                             key, &from_outbox_),
                 "ucp_put_nbx");
  }

  /// Forgets what has completed, and sends the frames whose puts have. False if there was nothing.
  bool progress();
  [[nodiscard]] std::size_t pieces_in_flight() const { return pieces_.size(); }
  [[nodiscard]] bool empty() const { return frames_.empty() && pieces_.empty() && held_.empty(); }
  /// Frees the requests. The queue itself must then outlive the worker, unless it was empty.
  void abandon();

 private:
  struct FrameSend {
    Envelope envelope;
    BriefEnvelope brief{};
    Request request;
  };
  struct HeldFrame {
    Frame frame;
    Request flush;
    std::uint64_t pieces_before = 0;  // How many requests for pieces had been made before it.
  };

  bool track(ucs_status_ptr_t result, const char* call) {
    if (result != nullptr) pieces_.emplace_back(result, call);
    return result == nullptr;
  }

  Peer peer_;
  const std::byte* outbox_;
  ucp_request_param_t from_outbox_{};
  ucp_request_param_t with_data_{};      // These are for an active message that has a piece.
  std::vector<PieceAddress> addresses_;  // Credits keep an entry in use from being overwritten.
  std::deque<Request> pieces_;
  std::uint64_t completed_ = 0;  // It counts the requests that have left pieces_.
  std::deque<HeldFrame> held_;
  std::deque<std::unique_ptr<FrameSend>> frames_;
  // Most frames are sent at once, so this object is usually reused.
  std::unique_ptr<FrameSend> next_frame_ = std::make_unique<FrameSend>();
};

}  // namespace psbench::transport::ucx
