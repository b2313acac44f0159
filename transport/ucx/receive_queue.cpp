#include "psbench/transport/ucx/receive_queue.h"

#include <algorithm>
#include <cstring>

namespace psbench::transport::ucx {
namespace {

// A frame's handle says whose memory holds it.
constexpr std::uint64_t kInUcxBuffer = 1;
constexpr std::uint64_t kInSlot = 2;

}  // namespace

void ReceiveQueue::set_target(const Target& target) {
  target_ = target;
  counts_ = PieceCounts(target.depth);
  if (!target.window) return;
  target_bytes_ = {target.window.data(), target.window.size};
  into_target_ = params_for(target.window.region);
  for (std::uint64_t slot = 0; !target.is_inbox && slot < target.slots; ++slot)
    free_slots_.push_back(&target_bytes_[offset_of({.number = slot})]);
}

// Returns the place of the frame's first piece in the inbox, or of its own slot in the ring.
std::uint64_t ReceiveQueue::offset_of(const Frame& frame) const {
  if (target_.is_inbox) return frame.pieces.first.destination();
  return frame.number % target_.slots * (target_bytes_.size() / target_.slots);
}

void ReceiveQueue::abandon() {
  worker_.leave(number_);
  for (const Fetch& fetch : fetches_) fetch.request.cancel(worker_.get());
  fetches_.clear();
}

bool ReceiveQueue::on_frame(Arrival arrival) noexcept {
  Frame& frame = arrival.frame;
  if (arrival.brief) {
    frame.number = widen(frame.number, highest_number_);
    frame.consumed = widen(frame.consumed, highest_consumed_);
  }
  highest_number_ = std::max(highest_number_, frame.number);
  highest_consumed_ = std::max(highest_consumed_, frame.consumed);
  arrivals_.push_back(arrival);
  if (frame.pieces.count > 1)
    next_piece_ = {offset_of(frame), static_cast<std::uint32_t>(frame.number)};
  if (arrival.size == 0 || !arrival.eager || !target_.is_inbox) return arrival.size > 0;
  // A piece that is out of bounds is skipped here, and CreditLink::accept() throws for it later.
  if (const std::uint64_t place = frame.pieces.first.destination();
      lies_within(place, arrival.size, target_bytes_.size()))
    std::memcpy(&target_bytes_[place], arrival.data, arrival.size);
  return false;
}

bool ReceiveQueue::on_piece(const PieceAddress* given, void* data, std::uint64_t size,
                            bool eager) noexcept {
  const PieceAddress address = given != nullptr ? *given : next_piece_;
  next_piece_.place += size;
  const std::uint64_t frame = widen(address.number, retired_);
  if (frame <= retired_ || !lies_within(address.place, size, target_bytes_.size()) ||
      (eager && !counts_.add(frame))) {
    stray_piece_ = true;
    return false;
  }
  const std::span place = target_bytes_.subspan(address.place, size);
  if (eager) {
    std::memcpy(place.data(), data, size);
  } else {
    wanted_.push_back({.frame = frame, .descriptor = data, .place = place});
  }
  return !eager;
}

// Polling takes from the sender the cache line that it is about to write, so amid a run of tiny
// pieces it pays to let a few of them gather.
bool ReceiveQueue::poll_worker(const CycleClock& clock) {
  constexpr std::chrono::nanoseconds kPollInterval{250};
  if (!shares_memory_ || incomplete_.empty() || mode_ != Mode::ActiveMessage ||
      incomplete_.front()->frame.message_size > kLargestInQueue)
    return worker_.progress();
  while (clock.now() < next_poll_) relax_cpu();
  const bool worked = worker_.progress();
  next_poll_ = clock.now() + kPollInterval;
  return worked;
}

void ReceiveQueue::take(const Arrival& arrival, ReceivedFrame& received) {
  const Frame& frame = received.frame;
  const bool in_frame = mode_ == Mode::ActiveMessage && frame.pieces.count == 1;
  if (mode_ != Mode::Put) check_source(frame.pieces, source_.outbox_size);
  if (mode_ == Mode::Mapped) {
    received.data = source_.mapped + frame.pieces.first.offset;
  } else if (in_frame && arrival.eager && !target_.is_inbox) {
    received.data = static_cast<std::byte*>(arrival.data);
    received.handle = kInUcxBuffer;
  } else if (target_.is_inbox || target_.shares_frames) {
    received.data = &target_bytes_[offset_of(frame)];
  }
  received.ready = mode_ == Mode::Mapped || mode_ == Mode::Put || (in_frame && arrival.eager);
  if (received.ready) return;
  incomplete_.push_back(&received);
  if (mode_ == Mode::ActiveMessage && !in_frame) return;
  auto place = wanted_.end();
  while (place != wanted_.begin() && std::prev(place)->frame > frame.number) --place;
  for (std::uint64_t index = 0; index < frame.pieces.count; ++index, ++place)
    place = wanted_.insert(place, {frame.number, arrival.data, {}, &received, index});
}

bool ReceiveQueue::can_fetch() const {
  if (target_.shares_frames) return true;
  // If this core does the copy, fetching one piece at a time keeps it cached for the reduction.
  if (shares_memory_ && !fetches_.empty()) return false;
  // Later frames must not take every slot, since slots are freed in the order of the frames.
  return target_.is_inbox || wanted_.front().frame <= retired_ + target_.slots;
}

bool ReceiveQueue::gather_pieces() {
  bool worked = false;
  while (!wanted_.empty() && can_fetch()) {
    const Wanted next = wanted_.front();
    wanted_.pop_front();
    fetches_.push_back({next.frame, fetch(next)});
    worked = true;
    if (!target_.shares_frames && fetches_.back().request.done()) break;
  }
  for (; !fetches_.empty() && fetches_.front().request.done(); fetches_.pop_front()) {
    stray_piece_ = !counts_.add(fetches_.front().frame) || stray_piece_;
    worked = true;
  }
  if (stray_piece_) PieceCounts::throw_stray_piece();
  for (; !incomplete_.empty(); incomplete_.pop_front(), worked = true) {
    ReceivedFrame& oldest = *incomplete_.front();
    if (!counts_.completes(oldest.frame.number, oldest.frame.pieces.count)) break;
    oldest.ready = true;
  }
  return worked;
}

void ReceiveQueue::retire(const ReceivedFrame& received) {
  retired_ = received.frame.number;
  auto* data = const_cast<std::byte*>(received.data);
  if (received.handle == kInUcxBuffer) ucp_am_data_release(worker_.get(), data);
  if (received.handle == kInSlot) free_slots_.push_back(data);
}

// A lone piece takes the most recently freed slot, which is still in cache. can_fetch() ensures
// that one is free.
std::span<std::byte> ReceiveQueue::place_for(ReceivedFrame& received, std::uint64_t index) {
  if (received.data == nullptr) {
    received.handle = kInSlot;
    received.data = free_slots_.back();
    free_slots_.pop_back();
  }
  const std::uint64_t size = received.frame.pieces.first.size;
  return {const_cast<std::byte*>(received.data) + index * size, size};
}

Request ReceiveQueue::fetch(const Wanted& piece) {
  const std::span place =
      piece.received != nullptr ? place_for(*piece.received, piece.index) : piece.place;
  if (piece.received == nullptr || mode_ == Mode::ActiveMessage) {
    return {ucp_am_recv_data_nbx(worker_.get(), piece.descriptor, place.data(), place.size(),
                                 &into_target_),
            "ucp_am_recv_data_nbx"};
  }
  if (mode_ == Mode::Tag) {
    return {ucp_tag_recv_nbx(worker_.get(), place.data(), place.size(),
                             tag_of(number_, piece.frame + piece.index), UINT64_MAX, &into_target_),
            "ucp_tag_recv_nbx"};
  }
  return {ucp_get_nbx(source_.endpoint, place.data(), place.size(),
                      source_.address + piece.received->frame.pieces.at(piece.index).offset,
                      source_.key, &into_target_),
          "ucp_get_nbx"};
}

}  // namespace psbench::transport::ucx
