#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "psbench/transport/gpu/gpu.h"
#include "psbench/transport/net/dialer.h"
#include "psbench/transport/traits.h"

namespace psbench::transport {

/// Announces pieces of payload, or is sent alone to return credit. A piece is a whole message or a
/// part of a large one, and travels as one send, write or read.
struct Frame {
  Run pieces{.count = 0};          ///< Whole messages, or one part. A credit-only frame has none.
  std::uint64_t message_size = 0;  ///< It exceeds the piece's size if that is only a part.
  std::uint64_t number = 0;        ///< The first piece's sequence number, from 1.
  std::uint64_t consumed = 0;  ///< The credit: how many of the peer's pieces have been consumed.
};

/// A frame from the peer, from its arrival until its credit is returned.
struct ReceivedFrame {
  Frame frame;
  const std::byte* data = nullptr;  ///< Where its pieces are, one after the other.
  std::uint64_t handle = 0;         ///< The back end's own value, which it gets back in retire().
  bool ready = false;
  bool read_by_gpu = false;  ///< Queued GPU work reads the data until its marker is reached.
};

/// Credit-based flow control, shared by the asynchronous transports. It splits payloads into
/// pieces, limits how many are in flight, and lends received pieces from a ring of slots. A TCP
/// side channel checks the token, carries the set-up data and detects a dead peer.
class CreditLink : public Link {
 public:
  /// Returns the ring's slot size and the send window in pieces. Unset values are chosen here.
  static std::pair<std::uint64_t, std::uint64_t> slot_and_depth(std::uint64_t max_payload,
                                                                std::optional<std::uint64_t> slot,
                                                                std::optional<std::uint64_t> depth);

  std::string address() final { return dialer_.address(spec_); }
  void send(const Message& message) final { send_run({message}, false, *spec_.waiter); }
  void send_run(const Run& run, bool more, Waiter& waiter) final;
  Message receive() final { return receive_run(1).first; }
  Run receive_run(std::uint64_t most) final;
  std::span<const std::byte> borrow() final;
  void release() final;
  [[nodiscard]] bool writes_one_sided() const final {
    return flow_.senders_write && flow_.peer_has_inbox;
  }
  void progress_until(const std::function<bool()>& done) final { await(std::cref(done)); }
  [[nodiscard]] std::map<std::string, double> counters() const final;

 protected:
  /// The send window and piece sizes. One end's `send_limit` must be the other's `receive_limit`.
  struct Flow {
    std::uint64_t depth = 0;
    std::uint64_t send_limit = 0;
    std::uint64_t receive_limit = 0;
    bool shares_frames = false;  ///< Whether one frame may announce several pieces.
    /// Whether senders write their pieces into the receiver's memory. Those for an inbox then need
    /// no slot, so a whole run is one frame that takes one credit. The back end limits such writes
    /// in flight itself, with await_window().
    bool senders_write = false;
    bool peer_has_inbox = false;
  };

  CreditLink(const LinkSpec& spec, Endpoint& endpoint, net::Dialer& dialer, Gpu* gpu)
      : spec_(spec), endpoint_(endpoint), dialer_(dialer), gpu_(gpu) {}

  /// Starts sending the frame, and its pieces if it has any.
  virtual void transmit(const Frame& frame) = 0;
  /// Handles what has completed or arrived, without waiting. False if there was nothing.
  virtual bool progress() = 0;
  /// Calls nap_on() to sleep until progress() may have work.
  virtual void nap() = 0;
  /// Called when the caller is done with the frame, just before its credit is returned.
  virtual void retire(const ReceivedFrame& /*received*/) {}

  void open_side_channel(const std::string& peer_address);
  /// Exchanges set-up data with the peer.
  std::string trade(const std::string& mine) { return net::trade(side_, mine, *spec_.waiter); }
  template <class Plain>
  Plain trade_struct(const Plain& mine) {
    return net::trade_struct(side_, mine, *spec_.waiter);
  }

  void allocate_ring(std::uint64_t slots, std::uint64_t slot_bytes);
  void start(const Flow& flow);
  /// Sends an empty message each way, the connecting end first. Returns false on a timeout.
  [[nodiscard]] bool greet();

  /// Records an incoming frame; frames may arrive in any order. Returns its record, which the back
  /// end must mark ready once the pieces are there, or null for a credit-only frame.
  ReceivedFrame* accept(const Frame& frame);
  ReceivedFrame& received_as(std::uint64_t number) { return received_[number % flow_.depth]; }
  /// The pieces' destination: the inbox if there is one, and otherwise their slots of the ring.
  [[nodiscard]] std::byte* place_of(const Frame& frame) const;
  /// The offset of that place in the peer's inbox or ring, for a frame that this end sends.
  [[nodiscard]] std::uint64_t place_at_peer(const Frame& frame) const {
    return flow_.peer_has_inbox ? frame.pieces.first.destination()
                                : frame.number % flow_.depth * flow_.send_limit;
  }
  [[nodiscard]] std::uint64_t slot_offset(std::uint64_t number) const {
    return number % ring_slots_ * slot_bytes_;
  }

  /// Returns the credit that is owed for payloads, and waits until the peer has returned its own.
  void settle();

  template <class Condition>
  void await(Condition met) {
    while (!met()) {
      short_nap_ = kShortestNap;
      spec_.waiter->until([&] { return advance() || met(); }, [this] { wait_for_work(); });
    }
  }
  /// Waits for room in the send window, and counts that as a stall.
  template <class Condition>
  void await_window(Condition has_room) {
    if (has_room()) return;
    const Clock::duration waited = spec_.waiter->waited();
    await(has_room);
    ++stalls_;
    stalled_ += spec_.waiter->waited() - waited;
  }
  /// Sleeps on the descriptor, and returns whether it is readable. Throws if the peer is gone.
  bool nap_on(int fd, std::chrono::microseconds limit = Waiter::kNap);
  /// Replaces a sleep when the network reports that it is busy. It may only be waiting for this
  /// thread's other links, or for a peer that needs this core.
  void yield_while_busy();
  /// The timeout for a sleep whose wake-up event may be missed. It doubles while nothing happens.
  std::chrono::microseconds next_short_nap();

  [[nodiscard]] const LinkSpec& spec() const { return spec_; }
  [[nodiscard]] const Flow& flow() const { return flow_; }
  /// Credit is returned in batches of a quarter window, long before the sender runs out.
  [[nodiscard]] std::uint64_t credit_batch() const { return (flow_.depth + 3) / 4; }
  /// The most writes to have in flight if their frames wait for their completion. A frame queues
  /// behind those writes, and the peer must get it long before its ring is full.
  [[nodiscard]] std::uint64_t most_unannounced() const {
    return writes_one_sided() ? flow_.depth : (flow_.depth + 1) / 2;
  }
  [[nodiscard]] const FileDescriptor& side_channel() const { return side_; }
  [[nodiscard]] Region* ring() const { return ring_.get(); }
  /// Shares the ring with a network that may still write to it after this link is destroyed.
  [[nodiscard]] std::shared_ptr<Region> shared_ring() const { return ring_; }

 private:
  static constexpr std::chrono::microseconds kShortestNap{20};

  void send_in_parts(const Message& message);
  /// Waits for credit, and sends as many pieces from the front of the run as one frame can take.
  void send_frame(Run& pieces, std::uint64_t message_size);
  [[nodiscard]] std::uint64_t credits_of(const Frame& incoming) const {
    return flow_.senders_write && spec_.inbox ? 1 : incoming.pieces.count;
  }
  ReceivedFrame& next_frame();
  void copy_to_inbox(const ReceivedFrame& received);
  Gpu::Marker& marker_of(std::uint64_t number);
  /// Frees the released pieces that the GPU is done with. Returns false if there were none.
  bool retire_released();
  bool advance() { return progress() || retire_released(); }
  void wait_for_work();
  void return_credit();

  LinkSpec spec_;
  Endpoint& endpoint_;
  net::Dialer& dialer_;
  Gpu* gpu_;
  FileDescriptor side_;
  Flow flow_;
  std::shared_ptr<Region> ring_;
  std::uint64_t ring_slots_ = 1;
  std::uint64_t slot_bytes_ = 0;
  std::vector<ReceivedFrame> received_;
  std::vector<std::unique_ptr<Gpu::Marker>> markers_;  // One for each slot; used only with a GPU.
  std::chrono::microseconds short_nap_ = kShortestNap;

  std::uint64_t sent_ = 0;
  std::uint64_t last_payload_sent_ = 0;
  std::uint64_t credited_ = 0;  // How many sent pieces the peer has returned credit for.
  std::uint64_t released_ = 0;
  std::uint64_t taken_ = 0;     // How many of the next frame's pieces have been released.
  std::uint64_t lent_ = 0;      // How many pieces after those a borrow() covers.
  std::uint64_t consumed_ = 0;  // How many released pieces have been retired.
  std::uint64_t last_payload_consumed_ = 0;
  std::uint64_t reported_ = 0;  // How many consumed pieces the peer has been told of.
  std::uint64_t stalls_ = 0;
  Clock::duration stalled_{};
};

}  // namespace psbench::transport
