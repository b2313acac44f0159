#include "psbench/transport/credit/credit_link.h"

#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace psbench::transport {
namespace {

constexpr std::uint64_t kAutoSlot = 512 << 10;
// This is eight times what 400 Gbit/s carries in 10 µs, yet it fits in the last-level cache.
constexpr std::uint64_t kAutoBytesInFlight = 4 << 20;
// Below this size, polling the network costs as much as processing the piece.
constexpr std::uint64_t kMinOverlapBytes = 8 << 10;
constexpr std::chrono::seconds kGreetingLimit{10};

}  // namespace

std::pair<std::uint64_t, std::uint64_t> CreditLink::slot_and_depth(
    std::uint64_t max_payload, std::optional<std::uint64_t> slot,
    std::optional<std::uint64_t> depth) {
  const std::uint64_t bytes = std::min(max_payload, slot.value_or(kAutoSlot)) / kGranule * kGranule;
  return {bytes, depth.value_or(std::clamp<std::uint64_t>(kAutoBytesInFlight / bytes, 8, 128))};
}

void CreditLink::open_side_channel(const std::string& peer_address) {
  side_ = dialer_.connect(spec_, peer_address);
  net::send_at_once(side_);
}

void CreditLink::allocate_ring(std::uint64_t slots, std::uint64_t slot_bytes) {
  ring_slots_ = slots;
  slot_bytes_ = slot_bytes;
  ring_ = endpoint_.allocate(slots * slot_bytes, {.inbox = true});
}

void CreditLink::start(const Flow& flow) {
  flow_ = flow;
  pieces_.resize(flow.depth);
  if (gpu_ != nullptr) markers_.resize(flow.depth);
}

bool CreditLink::greet() {
  const Clock::time_point deadline = Clock::now() + kGreetingLimit;
  if (!spec_.listens) send({});
  await([&] { return piece_numbered(1).ready || Clock::now() > deadline; });
  if (!piece_numbered(1).ready) return false;
  receive();
  if (spec_.listens) send({});

  // The last greeting may still need progress at this end, so poll until the peer confirms it.
  std::byte word{};
  net::send_all(side_, {&word, 1}, *spec_.waiter);
  await([&] { return poll_one(side_.get(), POLLIN, std::chrono::milliseconds(1)); });
  net::receive_all(side_, {&word, 1}, *spec_.waiter);
  return true;
}

void CreditLink::send(const Message& message) {
  check_bounds(message, spec_.outbox.size);
  std::uint64_t done = 0;
  do {
    if (sent_ - credited_ >= flow_.depth) await_credit();
    const std::uint64_t size = std::min(message.size - done, flow_.send_limit);
    reported_ = consumed_;
    transmit({message, ++sent_, consumed_, message.offset + done, size});
    if (size > 0) last_payload_sent_ = sent_;
    done += size;
    spec_.waiter->note_progress();
  } while (done < message.size);
}

void CreditLink::await_credit() {
  const Clock::duration waited = spec_.waiter->waited();
  await([this] { return sent_ - credited_ < flow_.depth; });
  ++stalls_;
  stalled_ += spec_.waiter->waited() - waited;
}

std::map<std::string, double> CreditLink::counters() const {
  if (!spec_.outbox) return {};
  return {{"credit/stalls", stalls_},
          {"credit/stalled_seconds", std::chrono::duration<double>(stalled_).count()},
          {"credit/min_window_bytes", flow_.depth * std::min(flow_.send_limit, spec_.max_payload)}};
}

CreditLink::Piece* CreditLink::accept(const Frame& frame) {
  credited_ = std::max(credited_, frame.consumed);
  if (frame.number == 0) return nullptr;
  if (frame.number <= released_ || frame.number - consumed_ > flow_.depth ||
      frame.size > flow_.receive_limit) {
    throw Error("the peer sent a piece that it had no credit for");
  }
  if (spec_.inbox) check_bounds({.offset = frame.offset, .size = frame.size}, spec_.inbox.size);
  Piece& piece = piece_numbered(frame.number);
  piece = {.frame = frame, .ready = frame.size == 0};
  return &piece;
}

std::byte* CreditLink::place_of(const Frame& frame) const {
  if (spec_.inbox) return spec_.inbox.data() + frame.offset;
  return ring_->bytes().data() + slot_offset(frame.number);
}

CreditLink::Piece& CreditLink::next_piece() {
  Piece& piece = piece_numbered(released_ + 1);
  await([&] { return piece.ready; });
  return piece;
}

Message CreditLink::receive() {
  const Message message = next_piece().frame.message;
  if (message.size == 0) release();
  for (std::uint64_t landed = 0; spec_.inbox && landed < message.size; release()) {
    const Piece& piece = next_piece();
    copy_to_inbox(piece);
    landed += piece.frame.size;
    spec_.waiter->note_progress();
  }
  return message;
}

void CreditLink::copy_to_inbox(const Piece& piece) {
  if (gpu_ != nullptr) gpu_->see_nic_writes();
  std::byte* place = place_of(piece.frame);
  if (piece.data == place) return;
  if (gpu_ != nullptr) {
    gpu_->copy(place, piece.data, piece.frame.size);
  } else {
    std::memcpy(place, piece.data, piece.frame.size);
  }
}

std::span<const std::byte> CreditLink::borrow() {
  const Piece& piece = next_piece();
  if (gpu_ != nullptr) gpu_->see_nic_writes();
  return {piece.data, piece.frame.size};
}

void CreditLink::release() {
  Piece& piece = piece_numbered(++released_);
  piece.ready = false;
  // The network is not ordered with CUDA streams, so the slot is kept until the GPU has read it.
  piece.read_by_gpu = gpu_ != nullptr && piece.frame.size > 0 &&
                      !(spec_.inbox && piece.data == place_of(piece.frame));
  if (piece.read_by_gpu) marker_of(released_).place();
  const bool large = piece.frame.size >= kMinOverlapBytes;
  retire_released();
  // Progress starts the transfers of later pieces, which overlap the caller's work on the next.
  if (large && piece_numbered(released_ + 1).ready) progress();
}

Gpu::Marker& CreditLink::marker_of(std::uint64_t number) {
  std::unique_ptr<Gpu::Marker>& marker = markers_[number % flow_.depth];
  if (!marker) marker = gpu_->make_marker();
  return *marker;
}

bool CreditLink::retire_released() {
  const std::uint64_t before = consumed_;
  while (consumed_ < released_) {
    const Piece& piece = piece_numbered(consumed_ + 1);
    if (piece.read_by_gpu && !marker_of(consumed_ + 1).reached()) break;
    ++consumed_;
    if (piece.frame.size > 0) last_payload_consumed_ = consumed_;
    retire(piece);
  }
  if (consumed_ == before) return false;
  if (consumed_ - reported_ >= credit_batch()) return_credit();
  return true;
}

// If the GPU still holds a slot, wait for the GPU: the sender may be blocked on that very credit.
void CreditLink::wait_for_work() {
  if (consumed_ == released_) return nap();
  marker_of(consumed_ + 1).wait();
}

void CreditLink::return_credit() {
  reported_ = consumed_;
  transmit({.consumed = consumed_});
}

void CreditLink::settle() {
  await([this] { return consumed_ == released_; });
  if (reported_ < last_payload_consumed_) return_credit();
  await([this] { return credited_ >= last_payload_sent_; });
}

void CreditLink::yield_while_busy() {
  let_others_run();
  ::sched_yield();
  nap_on(-1, {});
}

std::chrono::microseconds CreditLink::next_short_nap() {
  return std::exchange(short_nap_,
                       std::min<std::chrono::microseconds>(2 * short_nap_, Waiter::kNap));
}

bool CreditLink::nap_on(int fd, std::chrono::microseconds limit) {
  std::array<pollfd, 2> watched{{{fd, POLLIN, 0}, {side_.get(), POLLRDHUP, 0}}};
  sleep_on(watched, limit);
  // Data that the peer sent before it closed the connection is still valid.
  if (watched[1].revents != 0 && !progress()) net::check_peer_alive(side_);
  return watched[0].revents != 0;
}

}  // namespace psbench::transport
