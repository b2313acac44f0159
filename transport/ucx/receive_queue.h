#pragma once

#include <deque>
#include <span>
#include <vector>

#include "psbench/transport/ucx/piece_counts.h"
#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {

/// One link's incoming frames, from their arrival until all of their pieces are in place.
class ReceiveQueue final : public FrameSink {
 public:
  /// Where pieces are put, and how many may be on their way.
  struct Target {
    Window window;  ///< It is the inbox, or else the ring, or empty if no piece needs a place.
    bool is_inbox = false;
    std::uint64_t slots = 1;  ///< With `shares_frames`, the ring has as many as the depth.
    std::uint64_t depth = 1;
    bool shares_frames = false;
  };
  /// Where pieces come from. The last three members give access to the peer's outbox.
  struct Source {
    ucp_ep_h endpoint = nullptr;
    std::uint64_t outbox_size = 0;
    std::uint64_t address = 0;
    ucp_rkey_h key = nullptr;
    const std::byte* mapped = nullptr;
  };

  ReceiveQueue(Worker& worker, Mode mode)
      : worker_(worker), mode_(mode), number_(worker.join(*this)) {}
  ReceiveQueue(const ReceiveQueue&) = delete;
  ReceiveQueue& operator=(const ReceiveQueue&) = delete;
  ~ReceiveQueue() { abandon(); }

  /// The link's number in its worker.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  /// Both must be set before the peer can send a piece.
  void set_target(const Target& target);
  void set_source(const Source& source) { source_ = source; }
  /// Call this if every lane is shared memory.
  void tune_for_shared_memory() { shares_memory_ = true; }

  /// Drives the worker, and marks the frames whose pieces are all there as ready. `accept` is
  /// CreditLink::accept(). Returns false if there was nothing to do.
  template <class Accept>
  bool progress(const CycleClock& clock, Accept accept) {
    const bool worked = poll_worker(clock) || !arrivals_.empty();
    for (const Arrival& arrival : arrivals_) {
      if (ReceivedFrame* received = accept(arrival.frame); received != nullptr && !received->ready)
        take(arrival, *received);
    }
    arrivals_.clear();
    return gather_pieces() || worked;
  }
  /// Frees the memory that held the frame's pieces.
  void retire(const ReceivedFrame& received);
  [[nodiscard]] bool is_fetching() const { return !fetches_.empty(); }
  /// Cancels the fetches, and takes no more messages.
  void abandon();

 private:
  // A piece that this end must fetch. `descriptor` is that of an active message's rendezvous.
  struct Wanted {
    std::uint64_t frame = 0;
    void* descriptor = nullptr;
    // Either the piece has said where it belongs, or its frame and its index in that do.
    std::span<std::byte> place;
    ReceivedFrame* received = nullptr;
    std::uint64_t index = 0;
  };
  struct Fetch {
    std::uint64_t frame = 0;
    Request request;
  };

  bool on_frame(Arrival arrival) noexcept override;
  bool on_piece(const PieceAddress* given, void* data, std::uint64_t size,
                bool eager) noexcept override;
  [[nodiscard]] std::uint64_t offset_of(const Frame& frame) const;
  bool poll_worker(const CycleClock& clock);
  void take(const Arrival& arrival, ReceivedFrame& received);
  [[nodiscard]] bool can_fetch() const;
  bool gather_pieces();
  std::span<std::byte> place_for(ReceivedFrame& received, std::uint64_t index);
  Request fetch(const Wanted& piece);

  Worker& worker_;
  Mode mode_;
  std::uint64_t number_;
  Target target_;
  std::span<std::byte> target_bytes_;
  ucp_request_param_t into_target_{};
  Source source_;
  bool shares_memory_ = false;

  std::vector<Arrival> arrivals_;
  std::uint64_t highest_number_ = 0;  // The highest values in the frames received, for widen().
  std::uint64_t highest_consumed_ = 0;
  PieceAddress next_piece_{};  // It is for a piece that has no header.
  std::uint64_t retired_ = 0;  // The number of the latest frame to be retired.
  std::deque<Wanted> wanted_;  // They are in the order of their frames.
  std::deque<Fetch> fetches_;
  std::deque<ReceivedFrame*> incomplete_;
  PieceCounts counts_;
  bool stray_piece_ = false;
  CycleClock::Time next_poll_;
  std::vector<std::byte*> free_slots_;
};

}  // namespace psbench::transport::ucx
