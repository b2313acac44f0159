// Every frame is the header of an active message. Depending on the mode, its pieces are active
// messages, tagged messages, puts before it or gets by the receiver, or are read in place from
// mapped memory. Only small pieces on shared memory rely on the order of delivery.
#include "psbench/transport/ucx/ucx_link.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <utility>

#include "psbench/transport/credit/credit_link.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/ucx/receive_queue.h"
#include "psbench/transport/ucx/send_queue.h"

namespace psbench::transport::ucx {
namespace {

// Larger pieces get a frame each. That costs little, and lets each take a slot that is in cache.
constexpr std::uint64_t kLargestInSharedFrame = 16 << 10;
// A shared-memory lane is a FIFO, and takes a piece of up to this size in one element. Such pieces
// arrive in order, so they need no header, which would cost a tenth of their rate.
constexpr std::uint64_t kLargestInOrder = 4 << 10;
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

class UcxLink final : public CreditLink {
 public:
  UcxLink(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
          std::shared_ptr<Worker> worker, const Settings& settings, net::Dialer& dialer)
      : CreditLink(spec, endpoint, dialer, settings.gpu),
        context_(context),
        settings_(settings),
        on_gpu_(settings.gpu != nullptr),
        mode_(context.mode()),
        worker_(std::move(worker)),
        receives_(*worker_, mode_) {}

  UcxLink(const UcxLink&) = delete;
  UcxLink& operator=(const UcxLink&) = delete;

  ~UcxLink() override {
    const bool quiet =
        sends_ && sends_->empty() && !receives_.is_fetching() && !spec().waiter->cancelled();
    receives_.abandon();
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
    peer_ = trade_struct(LinkInfo{spec().outbox.size, spec().inbox.size, receives_.number()});
    plan_flow();
    const Window exposed = window_to_expose();
    remote_ = trade_struct(ExposedWindow{reinterpret_cast<std::uintptr_t>(exposed.data()),
                                         exposed.offset, exposed.size});
    const std::string key = trade(exposed ? MappedRegion::of(exposed.region).packed_key() : "");
    endpoint_ = worker_->connect(trade(worker_->address()));
    sends_ = std::make_unique<SendQueue>(
        SendQueue::Peer{endpoint_, peer_.link, flow().peer_has_inbox}, spec().outbox, flow().depth);
    for (const std::string& lane : lanes_of(endpoint_))
      lacks_events_ = lacks_events_ || lane.starts_with("srd/");
    // Unpack the key before the greeting, because the first piece may follow that at once.
    if (!key.empty()) unpack_peer_key(key);
    receives_.set_source({endpoint_, peer_.outbox_size, remote_.address, key_.get(), mapped_});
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
    if (shares_memory_) receives_.tune_for_shared_memory();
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
  // Within a host the receiver fetches large pieces as slots come free, so more can be announced
  // than the ring holds. A receiver that shares its core then finishes more of them in each turn.
  [[nodiscard]] bool announces_ahead() const {
    return settings_.one_host && !settings_.options.number("ucx.depth");
  }

  void plan_flow() {
    constexpr std::uint64_t kLeastAnnounced = 32;
    const std::uint64_t max_piece = spec().max_payload;
    const auto [slot, slots] = slot_and_depth_for(max_piece, settings_.options);
    const bool into_ring = mode_ != Mode::Mapped && !spec().inbox;
    const bool into_peers_ring = mode_ != Mode::Mapped && peer_.inbox_size == 0;
    const bool puts = mode_ == Mode::Put;
    // In mapped mode the frames are all that travels, so each message needs its own.
    const bool shares_frames =
        puts || (mode_ != Mode::Mapped && max_piece <= kLargestInSharedFrame);
    start({.depth = !shares_frames && announces_ahead() ? std::max(slots, kLeastAnnounced) : slots,
           .send_limit = into_peers_ring ? slot : max_piece,
           .receive_limit = into_ring ? slot : max_piece,
           .shares_frames = shares_frames,
           .senders_write = puts,
           .peer_has_inbox = peer_.inbox_size > 0});
    target_ = spec().inbox;
    if (into_ring && peer_.outbox_size > 0) {
      allocate_ring(slots, slot);
      target_ = {ring(), 0, slots * slot};
    }
    receives_.set_target(
        {target_, static_cast<bool>(spec().inbox), slots, flow().depth, shares_frames});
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
    const std::uint64_t place = place_at_peer(frame);
    const bool in_order = shares_memory_ && peer_.link == 0 && pieces.first.size <= kLargestInOrder;
    for_each_message(pieces, *spec().waiter, [&](std::uint64_t index) {
      if (in_order) {
        sends_->send_next_piece(pieces.at(index));
      } else {
        sends_->send_piece(
            pieces.at(index), frame.number + index,
            {place + index * pieces.first.size, static_cast<std::uint32_t>(frame.number),
             static_cast<std::uint32_t>(peer_.link)});
      }
      // Once one piece is queued, UCX queues all later ones, which is slower than waiting for room.
      if (shares_memory_ && pieces.first.size <= kLargestInQueue)
        await([this] { return sends_->pieces_in_flight() == 0; });
    });
  }

  void put(const Frame& frame) {
    const Run pieces = frame.pieces;
    const std::uint64_t place = place_at_peer(frame);
    check_bounds({.offset = place, .size = pieces.bytes()}, remote_.size);
    const std::uint64_t address = remote_.address + place;
    for_each_message(pieces, *spec().waiter, [&](std::uint64_t index) {
      if (!sends_->put(pieces.at(index), address + index * pieces.first.size, key_.get()))
        await_window([this] { return sends_->pieces_in_flight() < most_unannounced(); });
    });
    sends_->send_frame_after_puts(frame);
    if (!sends_->empty()) progress();  // The frames of earlier puts may be due.
  }

  bool progress() override {
    const bool received = receives_.progress(spec().waiter->clock(),
                                             [this](const Frame& frame) { return accept(frame); });
    return sends_->progress() || received;
  }

  void retire(const ReceivedFrame& received) override { receives_.retire(received); }

  void nap() override {
    if (!worker_->arm()) return yield_while_busy();
    // The GPU's lanes finish a transfer without any event, and EFA's has none at all.
    const bool may_miss = lacks_events_ || receives_.is_fetching() || !sends_->empty();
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
  std::unique_ptr<SendQueue> sends_;
  std::shared_ptr<Worker> worker_;
  ReceiveQueue receives_;
  ucp_ep_h endpoint_ = nullptr;
  Owned<ucp_rkey, ucp_rkey_destroy> key_;
  Mapping huge_view_;
  std::byte* mapped_ = nullptr;  // It is the peer's exposed window, if a lane shares memory.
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
