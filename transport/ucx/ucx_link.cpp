// Every frame is the header of an active message. Depending on the mode, its pieces are active
// messages, tagged messages, puts before it or gets by the receiver, or are read in place from
// mapped memory. Nothing relies on UCX's delivery order.
#include "psbench/transport/ucx/ucx_link.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <utility>

#include "psbench/transport/credit/credit_link.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/ucx/piece_counts.h"
#include "psbench/transport/ucx/send_queue.h"

namespace psbench::transport::ucx {
namespace {

// A frame's handle says whose memory holds it.
constexpr std::uint64_t kInUcxBuffer = 1;
constexpr std::uint64_t kInSlot = 2;
// Larger pieces get a frame each. That costs little, and lets each take a slot that is in cache.
constexpr std::uint64_t kLargestInSharedFrame = 16 << 10;
// The shared-memory lanes write pieces of up to this size straight into the receiver's queue.
constexpr std::uint64_t kLargestInQueue = 64;
constexpr std::chrono::seconds kCloseLimit{1};

struct LinkInfo {
  std::uint64_t outbox_size = 0;
  std::uint64_t inbox_size = 0;
  std::uint64_t link = 0;
};

// The window that the peer reads, or in put mode writes.
struct ExposedWindow {
  std::uint64_t address = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

class UcxLink final : public CreditLink, private FrameSink {
 public:
  UcxLink(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
          std::shared_ptr<Worker> worker, const Settings& settings, net::Dialer& dialer)
      : CreditLink(spec, endpoint, dialer, settings.gpu),
        context_(context),
        settings_(settings),
        on_gpu_(settings.gpu != nullptr),
        mode_(context.mode()),
        worker_(std::move(worker)),
        number_(worker_->join(*this)) {}

  UcxLink(const UcxLink&) = delete;
  UcxLink& operator=(const UcxLink&) = delete;

  ~UcxLink() override {
    worker_->leave(number_);
    for (const Fetch& fetch : fetches_) fetch.request.cancel(worker_->get());
    const bool quiet = sends_ && sends_->empty() && fetches_.empty() && !spec().waiter->cancelled();
    fetches_.clear();
    if (sends_) sends_->abandon();
    if (quiet) {
      close_with_peer();
      return;
    }
    worker_->keep(std::move(sends_));
    worker_->keep(shared_ring());
  }

  void connect(const std::string& peer_address) override {
    open_side_channel(peer_address);
    peer_ = trade_struct(LinkInfo{spec().outbox.size, spec().inbox.size, number_});
    plan_flow();
    const Window exposed = window_to_expose();
    remote_ = trade_struct(ExposedWindow{reinterpret_cast<std::uintptr_t>(exposed.data()),
                                         exposed.offset, exposed.size});
    const std::string key = trade(exposed ? MappedRegion::of(exposed.region).packed_key() : "");
    endpoint_ = worker_->connect(trade(worker_->address()));
    sends_ = std::make_unique<SendQueue>(
        SendQueue::Peer{endpoint_, peer_.link, peer_.inbox_size > 0}, spec().outbox, flow().depth);
    for (const std::string& lane : lanes_of(endpoint_))
      lacks_events_ = lacks_events_ || lane.starts_with("srd/");
    // Unpack the key before the greeting, because the first piece may follow that at once.
    if (!key.empty()) unpack_peer_key(key);
    if (!greet()) {
      throw Error(
          fmt::format("the peer is unreachable over {}; choose other ucx.devices, or on RoCE "
                      "another UCX_IB_GID_INDEX",
                      fmt::join(lanes_of(endpoint_), ",")));
    }
    const std::set<std::string> lanes = lanes_of(endpoint_);
    // UCX binds no socket to a device, so the kernel's routes choose the egress interface.
    if (!settings_.one_host && lanes == std::set{"tcp/" + settings_.interface})
      interface_ = net::interface_towards(net::Address::of_peer(side_channel()));
    if (settings_.interface_chosen) net::check_leaves_by(settings_.interface, interface_);
    shares_memory_ =
        !on_gpu_ && std::all_of(lanes.begin(), lanes.end(),
                                [](const std::string& lane) { return lane.ends_with("/memory"); });
  }

  // A lane may need the sender's progress until the last byte is out, or to serve a get.
  void flush() override {
    settle();
    await([this] { return sends_->empty(); });
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts = context_.facts();
    const std::set<std::string> lanes = lanes_of(endpoint_);
    facts["ucx.lanes"] = fmt::format("{}", fmt::join(lanes, ","));
    std::set<std::string> ports;
    for (const std::string& lane : lanes) {
      const std::size_t start = lane.find('/') + 1;
      const std::string device = lane.substr(start, lane.find(':') - start);
      if (is_software_rdma(device)) facts[kEmulatedFact] = device + " is a software RDMA device";
      if (lane.find(':') != std::string::npos) ports.insert(lane.substr(start));
    }
    if (!ports.empty()) facts[kRdmaPortsFact] = fmt::format("{}", fmt::join(ports, ","));
    if (ports.empty() && !settings_.device.empty() && !settings_.one_host) {
      facts[kNoteFact] = fmt::format(
          "UCX did not use {}; for EFA, that takes UCX 1.19 or later and ucx.mode=am or rma, or "
          "--transport libfabric",
          settings_.device);
    }
    if (!interface_.empty()) facts[kInterfaceFact] = interface_;
    facts["ucx.depth"] = std::to_string(flow().depth);
    return facts;
  }

 private:
  // A piece that this end must fetch. `descriptor` is that of an active message's rendezvous.
  struct Wanted {
    std::uint64_t frame = 0;
    std::uint64_t index = 0;
    void* descriptor = nullptr;
    std::span<std::byte> place;  // It is empty if the frame is to say where the piece belongs.
  };
  struct Fetch {
    std::uint64_t frame = 0;
    Request request;
  };

  void plan_flow() {
    const std::uint64_t max_piece = spec().max_payload;
    const auto [slot, depth] = slot_and_depth_for(max_piece, settings_.options);
    const bool into_ring = mode_ != Mode::Mapped && !spec().inbox;
    const bool into_peers_ring = mode_ != Mode::Mapped && peer_.inbox_size == 0;
    const bool puts = mode_ == Mode::Put;
    // In mapped mode the frames are all that travels, so each message needs its own.
    start({.depth = depth,
           .send_limit = into_peers_ring ? slot : max_piece,
           .receive_limit = into_ring ? slot : max_piece,
           .shares_frames = puts || (mode_ != Mode::Mapped && max_piece <= kLargestInSharedFrame),
           .writes_one_sided = puts && spec().outbox && peer_.inbox_size > 0,
           .peer_writes_one_sided = puts && spec().inbox && peer_.outbox_size > 0});
    counts_ = PieceCounts(depth);
    target_ = spec().inbox;
    if (into_ring && peer_.outbox_size > 0) {
      allocate_ring(depth, slot);
      target_ = {ring(), 0, depth * slot};
      for (std::uint64_t number = 0; number < depth; ++number)
        free_slots_.push_back(ring()->bytes().data() + slot_offset(number));
    }
    if (!target_) return;
    target_bytes_ = {target_.data(), target_.size};
    into_target_ = params_for(target_.region);
  }

  [[nodiscard]] Window window_to_expose() const {
    if (mode_ == Mode::Put) return target_;
    return mode_ == Mode::Rma || mode_ == Mode::Mapped ? spec().outbox : Window{};
  }

  void unpack_peer_key(const std::string& key) {
    ucp_rkey_h unpacked = nullptr;
    check(ucp_ep_rkey_unpack(endpoint_, key.data(), &unpacked), "ucp_ep_rkey_unpack");
    key_.reset(unpacked);
    if (on_gpu_) return;
    void* mapped = nullptr;
    if (ucp_rkey_ptr(unpacked, remote_.address, &mapped) == UCS_OK) {
      mapped_ = static_cast<std::byte*>(mapped);
      if (mode_ == Mode::Mapped) {
        huge_view_ = huge_page_view({mapped_ - remote_.offset, remote_.offset + remote_.size});
        if (huge_view_.data() != nullptr) mapped_ = huge_view_.data() + remote_.offset;
      }
      map_pages_now({mapped_, remote_.size});
    } else if (mode_ == Mode::Mapped) {
      throw Error(
          fmt::format("ucx.mode=mapped needs a shared-memory lane, and this link has {}; run on "
                      "one host with sysv or posix in ucx.tls, or use ucx.mode=am",
                      fmt::join(lanes_of(endpoint_), ",")));
    }
  }

  void transmit(const Frame& frame) override {
    const bool has_data = frame.message_size > 0;
    if (has_data && mode_ == Mode::Put) return put(frame);
    const bool in_frame = has_data && mode_ == Mode::ActiveMessage && frame.pieces.count == 1;
    sends_->send_frame(frame, in_frame);
    if (has_data && mode_ == Mode::Tag) {
      for_each_message(frame.pieces, *spec().waiter, [&](std::uint64_t index) {
        sends_->send_tagged(frame.pieces.at(index), frame.number + index);
      });
    } else if (mode_ == Mode::ActiveMessage && frame.pieces.count > 1) {
      send_pieces(frame);
    }
    sends_->progress();
  }

  void send_pieces(const Frame& frame) {
    const Run pieces = frame.pieces;
    const std::uint64_t place = place_at_peer(frame, peer_.inbox_size > 0);
    for_each_message(pieces, *spec().waiter, [&](std::uint64_t index) {
      sends_->send_piece(
          pieces.at(index), frame.number + index,
          {place + index * pieces.first.size, static_cast<std::uint32_t>(frame.number),
           static_cast<std::uint32_t>(peer_.link)});
      // Once one piece is queued, UCX queues all later ones, which is slower than waiting for room.
      if (shares_memory_ && pieces.first.size <= kLargestInQueue)
        await([this] { return sends_->pieces_in_flight() == 0; });
    });
  }

  void put(const Frame& frame) {
    const Run pieces = frame.pieces;
    const std::uint64_t place = place_at_peer(frame, peer_.inbox_size > 0);
    check_bounds({.offset = place, .size = pieces.bytes()}, remote_.size);
    const std::uint64_t address = remote_.address + place;
    for_each_message(pieces, *spec().waiter, [&](std::uint64_t index) {
      await_window([this] { return sends_->pieces_in_flight() < most_unannounced(); });
      sends_->put(pieces.at(index), address + index * pieces.first.size, key_.get());
    });
    sends_->send_frame_after_puts(frame);
    if (!sends_->empty()) progress();  // The frames of earlier puts may be due.
  }

  [[nodiscard]] bool fits_target(std::uint64_t place, std::uint64_t size) const {
    return size <= target_bytes_.size() && place <= target_bytes_.size() - size;
  }

  bool on_frame(Arrival arrival) noexcept override {
    Frame& frame = arrival.frame;
    if (arrival.brief) {
      frame.number = widen(frame.number, highest_number_);
      frame.consumed = widen(frame.consumed, highest_consumed_);
    }
    highest_number_ = std::max(highest_number_, frame.number);
    highest_consumed_ = std::max(highest_consumed_, frame.consumed);
    arrivals_.push_back(arrival);
    if (arrival.size == 0 || !arrival.eager || !spec().inbox) return arrival.size > 0;
    // A piece that is out of bounds is skipped here, and take() throws for it later.
    if (const std::uint64_t place = frame.pieces.first.destination();
        fits_target(place, arrival.size))
      std::memcpy(&target_bytes_[place], arrival.data, arrival.size);
    return false;
  }

  bool on_piece(PieceAddress address, void* data, std::uint64_t size,
                bool eager) noexcept override {
    const std::uint64_t frame = widen(address.number, released());
    if (frame <= released() || !fits_target(address.place, size) ||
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
  bool poll_worker() {
    constexpr std::chrono::nanoseconds kPollInterval{250};
    if (!shares_memory_ || incomplete_.empty() || mode_ != Mode::ActiveMessage ||
        incomplete_.front()->frame.message_size > kLargestInQueue)
      return worker_->progress();
    const CycleClock& clock = spec().waiter->clock();
    while (clock.now() < next_poll_) relax_cpu();
    const bool worked = worker_->progress();
    next_poll_ = clock.now() + kPollInterval;
    return worked;
  }

  bool progress() override {
    bool worked = poll_worker() || !arrivals_.empty();
    for (const Arrival& arrival : arrivals_) take(arrival);
    arrivals_.clear();
    // If this core does the copy, fetching one piece at a time keeps it cached for the reduction.
    const bool one_at_a_time = shares_memory_ && !flow().shares_frames;
    while (!wanted_.empty() && (!one_at_a_time || fetches_.empty())) {
      const Wanted next = wanted_.front();
      wanted_.pop_front();
      fetches_.push_back({next.frame, fetch(next)});
      worked = true;
      if (!flow().shares_frames && fetches_.back().request.done()) break;
    }
    for (; !fetches_.empty() && fetches_.front().request.done(); fetches_.pop_front()) {
      stray_piece_ = !counts_.add(fetches_.front().frame) || stray_piece_;
      worked = true;
    }
    if (stray_piece_) PieceCounts::throw_stray_piece();
    for (; !incomplete_.empty(); incomplete_.pop_front(), worked = true) {
      Received& oldest = *incomplete_.front();
      if (!counts_.completes(oldest.frame.number, oldest.frame.pieces.count)) break;
      oldest.ready = true;
    }
    return sends_->progress() || worked;
  }

  void take(const Arrival& arrival) {
    Received* received = accept(arrival.frame);
    if (received == nullptr || received->ready) return;
    const Frame& frame = received->frame;
    const bool in_frame = mode_ == Mode::ActiveMessage && frame.pieces.count == 1;
    if (mode_ != Mode::Put) check_source(frame.pieces, peer_.outbox_size);
    if (mode_ == Mode::Mapped) {
      received->data = mapped_ + frame.pieces.first.offset;
    } else if (in_frame && arrival.eager && !spec().inbox) {
      received->data = static_cast<std::byte*>(arrival.data);
      received->handle = kInUcxBuffer;
    } else if (spec().inbox || flow().shares_frames) {
      received->data = place_of(frame);
    }
    received->ready = mode_ == Mode::Mapped || mode_ == Mode::Put || (in_frame && arrival.eager);
    if (received->ready) return;
    incomplete_.push_back(received);
    if (mode_ == Mode::ActiveMessage && !in_frame) return;
    for (std::uint64_t index = 0; index < frame.pieces.count; ++index)
      wanted_.push_back({frame.number, index, arrival.data});
  }

  void retire(const Received& received) override {
    auto* data = const_cast<std::byte*>(received.data);
    if (received.handle == kInUcxBuffer) ucp_am_data_release(worker_->get(), data);
    if (received.handle == kInSlot) free_slots_.push_back(data);
  }

  // A lone piece takes the most recently freed slot, which is still in cache. Credits ensure that
  // one is free.
  std::span<std::byte> place_for(Received& received, std::uint64_t index) {
    if (received.data == nullptr) {
      received.handle = kInSlot;
      received.data = free_slots_.back();
      free_slots_.pop_back();
    }
    const std::uint64_t size = received.frame.pieces.first.size;
    return {const_cast<std::byte*>(received.data) + index * size, size};
  }

  Request fetch(const Wanted& piece) {
    Received& received = received_as(piece.frame);
    const std::span place = piece.place.empty() ? place_for(received, piece.index) : piece.place;
    if (mode_ == Mode::Tag) {
      return {
          ucp_tag_recv_nbx(worker_->get(), place.data(), place.size(),
                           tag_of(number_, piece.frame + piece.index), UINT64_MAX, &into_target_),
          "ucp_tag_recv_nbx"};
    }
    if (mode_ == Mode::Rma) {
      return {ucp_get_nbx(endpoint_, place.data(), place.size(),
                          remote_.address + received.frame.pieces.at(piece.index).offset,
                          key_.get(), &into_target_),
              "ucp_get_nbx"};
    }
    return {ucp_am_recv_data_nbx(worker_->get(), piece.descriptor, place.data(), place.size(),
                                 &into_target_),
            "ucp_am_recv_data_nbx"};
  }

  void nap() override {
    if (!worker_->arm()) return yield_while_busy();
    // The GPU's lanes finish a transfer without any event, and EFA's has none at all.
    const bool may_miss = lacks_events_ || !fetches_.empty() || !sends_->empty();
    nap_on(worker_->event_fd(), may_miss ? next_short_nap() : Waiter::kNap);
  }

  // Closing needs the peer's progress, so each end keeps progressing until both have closed.
  void close_with_peer() noexcept {
    const Clock::time_point deadline = Clock::now() + kCloseLimit;
    const auto serve_until = [&](auto finished) {
      while (!finished() && Clock::now() < deadline) {
        if (!worker_->progress()) ::sched_yield();
        let_others_run();
      }
    };
    try {
      const auto peer_closed = [this] { return poll_one(side_channel().get(), POLLRDHUP); };
      key_.reset();
      const ucp_request_param_t defaults{};
      const Request closing(ucp_ep_close_nbx(endpoint_, &defaults), "ucp_ep_close_nbx");
      serve_until([&] { return closing.done(); });
      ::shutdown(side_channel().get(), SHUT_WR);
      serve_until(peer_closed);
    } catch (const Error&) {
      return;  // The peer is gone. The endpoint is destroyed with the worker.
    }
  }

  const Context& context_;
  const Settings& settings_;
  std::string interface_;
  bool on_gpu_;
  bool lacks_events_ = false;
  bool shares_memory_ = false;
  Mode mode_;
  LinkInfo peer_;
  ExposedWindow remote_;
  Window target_;  // It is the inbox, or else the ring.
  std::span<std::byte> target_bytes_;
  ucp_request_param_t into_target_{};
  std::unique_ptr<SendQueue> sends_;
  std::vector<Arrival> arrivals_;
  std::uint64_t highest_number_ = 0;  // The highest values in the frames received, for widen().
  std::uint64_t highest_consumed_ = 0;
  std::shared_ptr<Worker> worker_;
  std::uint64_t number_;
  ucp_ep_h endpoint_ = nullptr;
  Owned<ucp_rkey, ucp_rkey_destroy> key_;
  Mapping huge_view_;
  std::byte* mapped_ = nullptr;  // It is the peer's exposed window, if a lane shares memory.
  std::deque<Wanted> wanted_;
  std::deque<Fetch> fetches_;
  std::deque<Received*> incomplete_;
  PieceCounts counts_;
  bool stray_piece_ = false;
  CycleClock::Time next_poll_;
  std::vector<std::byte*> free_slots_;
};

}  // namespace

std::pair<std::uint64_t, std::uint64_t> slot_and_depth_for(std::uint64_t max_payload,
                                                           const Options& options) {
  // UCX's queues do not grow with the window, so the smallest pieces can have a longer one.
  constexpr std::uint64_t kLeastWindowBytes = 256 << 10;
  constexpr std::uint64_t kMostPieces = 1024;
  const auto [slot, depth] =
      CreditLink::slot_and_depth(max_payload, options.number("ucx.slot"), {});
  return {slot, options.number("ucx.depth")
                    .value_or(std::clamp(kLeastWindowBytes / slot, depth, kMostPieces))};
}

std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
                                std::shared_ptr<Worker> worker, const Settings& settings,
                                net::Dialer& dialer) {
  return std::make_unique<UcxLink>(spec, endpoint, context, std::move(worker), settings, dialer);
}

}  // namespace psbench::transport::ucx
