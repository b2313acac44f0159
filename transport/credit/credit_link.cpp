#include "psbench/transport/credit/credit_link.h"

#include <poll.h>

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
// The receiver starts on a frame's pieces only once all are there, so they total at most this.
constexpr std::uint64_t kMaxFrameBytes = 256 << 10;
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
  received_.resize(flow.depth);
  if (gpu_ != nullptr) markers_.resize(flow.depth);
}

bool CreditLink::greet() {
  const Clock::time_point deadline = Clock::now() + kGreetingLimit;
  if (!spec_.listens) send({});
  await([&] { return received_as(1).ready || Clock::now() > deadline; });
  if (!received_as(1).ready) return false;
  receive();
  if (spec_.listens) send({});

  // The last greeting may still need progress at this end, so poll until the peer confirms it.
  std::byte word{};
  net::send_all(side_, {&word, 1}, *spec_.waiter);
  await([&] { return poll_one(side_.get(), POLLIN, std::chrono::milliseconds(1)); });
  net::receive_all(side_, {&word, 1}, *spec_.waiter);
  return true;
}

void CreditLink::send_run(const Run& run, bool /*more*/, Waiter& waiter) {
  check_source(run, spec_.outbox.size);
  for (Run rest = run; rest.count > 0; waiter.note_progress()) {
    if (rest.count < run.count) take_turns();
    if (run.first.size > flow_.send_limit) {
      send_in_parts(rest.take(1).first);
    } else {
      send_frame(rest, run.first.size);
    }
  }
}

void CreditLink::send_in_parts(const Message& message) {
  for (std::uint64_t done = 0; done < message.size; done += flow_.send_limit) {
    Run part{{message.tag, message.offset + done, std::min(message.size - done, flow_.send_limit),
              message.displacement}};
    send_frame(part, message.size);
    spec_.waiter->note_progress();
  }
}

void CreditLink::send_frame(Run& pieces, std::uint64_t message_size) {
  await_window([this] { return sent_ - credited_ < flow_.depth; });
  const std::uint64_t number = sent_ + 1;
  std::uint64_t count = writes_one_sided() ? pieces.count : 1;
  if (pieces.count > 1 && flow_.shares_frames && !writes_one_sided()) {
    // The pieces take neighbouring slots, so they must end with the ring.
    count = std::min({pieces.messages_within(kMaxFrameBytes), credit_batch(),
                      flow_.depth - (sent_ - credited_), flow_.depth - number % flow_.depth});
  }
  sent_ += writes_one_sided() ? 1 : count;
  if (message_size > 0) last_payload_sent_ = sent_;
  reported_ = consumed_;
  transmit({pieces.take(count), message_size, number, consumed_});
}

std::map<std::string, double> CreditLink::counters() const {
  if (!spec_.outbox) return {};
  std::map<std::string, double> totals{
      {"credit/stalls", stalls_},
      {"credit/stalled_seconds", std::chrono::duration<double>(stalled_).count()}};
  // A link for small messages has a small window, which limits nothing unless it fills.
  if (stalls_ > 0) {
    totals["credit/min_window_bytes"] =
        static_cast<double>(flow_.depth * std::min(flow_.send_limit, spec_.max_payload));
  }
  return totals;
}

ReceivedFrame* CreditLink::accept(const Frame& frame) {
  if (frame.consumed > sent_ || (frame.pieces.count > 1 && !flow_.shares_frames) ||
      (frame.message_size > 0 && spec_.incoming_extent == 0))
    throw Error("the peer sent a frame that this link cannot carry");
  credited_ = std::max(credited_, frame.consumed);
  if (frame.pieces.count == 0) return nullptr;
  const std::uint64_t credits = credits_of(frame);
  const std::uint64_t slot = frame.number % flow_.depth;
  if (frame.number <= released_ || credits > flow_.depth - slot ||
      frame.number - consumed_ > flow_.depth - (credits - 1) ||
      frame.pieces.first.size > flow_.receive_limit) {
    throw Error("the peer sent a piece that it had no credit for");
  }
  if (spec_.inbox) check_destination(frame.pieces, spec_.inbox.size);
  return &(received_[slot] = {.frame = frame, .ready = frame.message_size == 0});
}

std::byte* CreditLink::place_of(const Frame& frame) const {
  if (spec_.inbox) return spec_.inbox.data() + frame.pieces.first.destination();
  return ring_->bytes().data() + slot_offset(frame.number);
}

ReceivedFrame& CreditLink::next_frame() {
  ReceivedFrame& next = received_as(released_ + 1);
  await([&] { return next.ready; });
  return next;
}

Run CreditLink::receive_run(std::uint64_t most) {
  const Frame& frame = next_frame().frame;
  lent_ = std::min(most, frame.pieces.count - taken_);
  Run run{frame.pieces.at(taken_), lent_};
  run.first.size = frame.message_size;
  if (run.first.size == 0) release();
  for (std::uint64_t landed = 0; spec_.inbox && landed < run.bytes(); release()) {
    const ReceivedFrame& next = next_frame();
    if (taken_ == 0) copy_to_inbox(next);
    landed += lent_ * next.frame.pieces.first.size;
    spec_.waiter->note_progress();
  }
  return run;
}

void CreditLink::copy_to_inbox(const ReceivedFrame& received) {
  if (gpu_ != nullptr) gpu_->see_nic_writes();
  std::byte* place = place_of(received.frame);
  if (received.data == place) return;
  if (gpu_ != nullptr) {
    gpu_->copy(place, received.data, received.frame.pieces.bytes());
  } else {
    std::memcpy(place, received.data, received.frame.pieces.bytes());
  }
}

std::span<const std::byte> CreditLink::borrow() {
  const ReceivedFrame& next = next_frame();
  if (gpu_ != nullptr) gpu_->see_nic_writes();
  const std::uint64_t size = next.frame.pieces.first.size;
  return {next.data + taken_ * size, lent_ * size};
}

void CreditLink::release() {
  ReceivedFrame& done = received_as(released_ + 1);
  const Frame& frame = done.frame;
  taken_ += lent_;
  if (taken_ < frame.pieces.count) return;
  taken_ = 0;
  released_ += credits_of(frame);
  done.ready = false;
  // The network is not ordered with CUDA streams, so the slots are kept until the GPU has read
  // them.
  done.read_by_gpu =
      gpu_ != nullptr && frame.message_size > 0 && !(spec_.inbox && done.data == place_of(frame));
  if (done.read_by_gpu) marker_of(frame.number).place();
  const bool large = frame.pieces.bytes() >= kMinOverlapBytes;
  retire_released();
  // Progress starts the transfers of later pieces, which overlap the caller's work on the next.
  if (large && received_as(released_ + 1).ready) progress();
}

Gpu::Marker& CreditLink::marker_of(std::uint64_t number) {
  std::unique_ptr<Gpu::Marker>& marker = markers_[number % flow_.depth];
  if (!marker) marker = gpu_->make_marker();
  return *marker;
}

bool CreditLink::retire_released() {
  const std::uint64_t before = consumed_;
  while (consumed_ < released_) {
    const ReceivedFrame& oldest = received_as(consumed_ + 1);
    if (oldest.read_by_gpu && !marker_of(consumed_ + 1).reached()) break;
    consumed_ += credits_of(oldest.frame);
    if (oldest.frame.message_size > 0) last_payload_consumed_ = consumed_;
    retire(oldest);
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
  yield_core();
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
