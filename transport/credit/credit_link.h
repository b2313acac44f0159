#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "psbench/transport/gpu/gpu.h"
#include "psbench/transport/net/dialer.h"
#include "psbench/transport/traits.h"

namespace psbench::transport {

/// The header that goes with each piece of a message, or alone to return credit.
struct Frame {
  Message message;
  std::uint64_t number = 0;    ///< Counts the sender's pieces from 1; 0 for credit alone.
  std::uint64_t consumed = 0;  ///< How many of the receiver's own pieces the sender is done with.
  std::uint64_t offset = 0;    ///< Of the piece, in the sender's outbox.
  std::uint64_t size = 0;
};

/// The part of a link that is the same over every asynchronous network: it cuts payloads into
/// pieces, keeps a bounded number in flight by credits, and lends them from a ring of slots.
/// A TCP socket beside it checks the token, carries the set-up and shows when the peer dies.
class CreditLink : public AsyncLink, public LinkCounters {
 public:
  /// The size of a ring slot and the number of pieces in flight, from "auto" or the user's values.
  static std::pair<std::uint64_t, std::uint64_t> slot_and_depth(std::uint64_t max_payload,
                                                                std::optional<std::uint64_t> slot,
                                                                std::optional<std::uint64_t> depth);

  std::string address() final { return dialer_.address(spec_); }
  void send(const Message& message) final;
  Message receive() final;
  std::span<const std::byte> borrow() final;
  void release() final;
  void progress_until(const std::function<bool()>& done) final { await(std::cref(done)); }
  [[nodiscard]] std::map<std::string, double> counters() const final;

 protected:
  /// A piece from the peer, from the arrival of its frame until its credit is returned.
  struct Piece {
    Frame frame;
    const std::byte* data = nullptr;
    std::uint64_t handle = 0;  ///< For the back end, which gets it again in retire().
    bool ready = false;
    bool read_by_gpu = false;  ///< Work that reads it is queued, and ends at its marker.
  };

  /// How pieces flow. Both ends must agree: one's `send_limit` is the other's `receive_limit`.
  struct Flow {
    std::uint64_t depth = 0;
    std::uint64_t send_limit = 0;
    std::uint64_t receive_limit = 0;
  };

  CreditLink(const LinkSpec& spec, Endpoint& endpoint, net::Dialer& dialer, Gpu* gpu)
      : spec_(spec), endpoint_(endpoint), dialer_(dialer), gpu_(gpu) {}

  /// Starts the frame, and its piece if it has one, on its way.
  virtual void transmit(const Frame& frame) = 0;
  /// Handles what has completed or arrived, without waiting. False if there was nothing.
  virtual bool progress() = 0;
  /// Sleeps until progress() may have work, by way of nap_on().
  virtual void nap() = 0;
  /// The caller is done with the piece, and its credit is about to be returned.
  virtual void retire(const Piece& /*piece*/) {}

  void open_side_channel(const std::string& peer_address);
  /// Swaps set-up data with the peer.
  std::string trade(const std::string& mine) { return net::trade(side_, mine, *spec_.waiter); }
  template <class Plain>
  Plain trade_struct(const Plain& mine) {
    return net::trade_struct(side_, mine, *spec_.waiter);
  }

  void allocate_ring(std::uint64_t slots, std::uint64_t slot_bytes);
  void start(const Flow& flow);
  /// Sends a message each way, the connecting end first. False if that takes too long.
  [[nodiscard]] bool greet();

  /// Takes in a frame, in any order. Gives its piece, to be made ready, or null for mere credit.
  Piece* accept(const Frame& frame);
  Piece& piece_numbered(std::uint64_t number) { return pieces_[number % flow_.depth]; }
  /// Where the piece belongs: in the inbox, or else in its slot of the ring.
  [[nodiscard]] std::byte* place_of(const Frame& frame) const;
  [[nodiscard]] std::uint64_t slot_offset(std::uint64_t number) const {
    return number % ring_slots_ * slot_bytes_;
  }

  /// Returns the credit that is owed for payloads, and waits until the peer has returned its own.
  void settle();

  template <class Condition>
  void await(Condition met) {
    while (!met()) {
      short_nap_ = kShortestNap;
      spec_.waiter->until([&] { return advance() || met(); }, [this] { rest(); });
    }
  }
  /// Sleeps until the descriptor is readable, which it returns. Throws if the peer is gone.
  bool nap_on(int fd, std::chrono::microseconds limit = Waiter::kNap);
  /// In place of a nap, if the network says that it is busy. That may only mean that it waits for
  /// this thread's other links, or for a peer that needs this core.
  void give_way();
  /// A limit for a nap that no event may end. It doubles while nothing happens.
  std::chrono::microseconds next_short_nap();

  [[nodiscard]] const LinkSpec& spec() const { return spec_; }
  [[nodiscard]] const Flow& flow() const { return flow_; }
  /// Credit is returned for so many pieces at once, which is long before the sender runs dry.
  [[nodiscard]] std::uint64_t credit_batch() const { return (flow_.depth + 3) / 4; }
  [[nodiscard]] const FileDescriptor& side_channel() const { return side_; }
  [[nodiscard]] Region* ring() const { return ring_.get(); }
  /// For a network that may write to it after this link has gone.
  [[nodiscard]] std::shared_ptr<Region> shared_ring() const { return ring_; }

 private:
  static constexpr std::chrono::microseconds kShortestNap{20};

  Piece& next_piece();
  void land(const Piece& piece);
  Gpu::Marker& marker_of(std::uint64_t number);
  /// Gives back the released pieces that the GPU is done with. False if there was none.
  bool retire_released();
  bool advance() { return progress() || retire_released(); }
  void rest();
  void return_credit();
  void await_credit();

  LinkSpec spec_;
  Endpoint& endpoint_;
  net::Dialer& dialer_;
  Gpu* gpu_;
  FileDescriptor side_;
  Flow flow_;
  std::shared_ptr<Region> ring_;
  std::uint64_t ring_slots_ = 1;
  std::uint64_t slot_bytes_ = 0;
  std::vector<Piece> pieces_;
  std::vector<std::unique_ptr<Gpu::Marker>> markers_;  // For each piece, on a GPU.
  std::chrono::microseconds short_nap_ = kShortestNap;

  std::uint64_t sent_ = 0;
  std::uint64_t last_payload_sent_ = 0;
  std::uint64_t credited_ = 0;  // Of sent_.
  std::uint64_t released_ = 0;
  std::uint64_t consumed_ = 0;  // Of released_.
  std::uint64_t last_payload_consumed_ = 0;
  std::uint64_t reported_ = 0;  // Of consumed_.
  std::uint64_t stalls_ = 0;
  Clock::duration stalled_{};
};

}  // namespace psbench::transport
