// Every frame is the header of an active message. Depending on the mode, its piece is that
// message's data, a tagged message, a get by the receiver, or is read in place from mapped memory.
// Nothing relies on UCX's delivery order.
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
#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {
namespace {

// A piece's handle says whose memory holds it.
constexpr std::uint64_t kInUcxBuffer = 1;
constexpr std::uint64_t kInSlot = 2;
constexpr std::chrono::seconds kCloseLimit{1};

struct WindowInfo {
  std::uint64_t outbox_address = 0;
  std::uint64_t outbox_offset = 0;
  std::uint64_t outbox_size = 0;
  std::uint64_t inbox_size = 0;
  std::uint64_t link = 0;
};

// Tells UCX that the memory is registered already, which saves it a look-up.
ucp_request_param_t params_for(const Region* region) {
  ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = memory_type_of(*region)};
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  parameters.memh = MappedRegion::of(region).handle();
#endif
  return parameters;
}

// Forces the eager protocol. A low UCX_RNDV_THRESH would choose rendezvous, which needs the peer's
// progress.
ucp_request_param_t eager_params() {
  return {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_EAGER};
}

// Links that share a worker share its tag space, so the tag includes the link's number.
ucp_tag_t tag_of(std::uint64_t link, std::uint64_t piece) {
  constexpr int kPieceBits = 32;
  return link << kPieceBits | static_cast<std::uint32_t>(piece);
}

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
    for (const Incoming& incoming : incoming_) incoming.request.cancel(worker_->get());
    const bool quiet = incoming_.empty() && outgoing_.empty() && !spec().waiter->cancelled();
    incoming_.clear();
    outgoing_.push_back(std::move(next_outgoing_));  // A send that threw may have left a request.
    for (const std::unique_ptr<Outgoing>& outgoing : outgoing_)
      *outgoing = {outgoing->envelope, outgoing->brief};
    if (quiet && endpoint_ != nullptr) {
      close_with_peer();
      return;
    }
    for (std::unique_ptr<Outgoing>& outgoing : outgoing_) worker_->keep(std::move(outgoing));
    worker_->keep(shared_ring());
  }

  void connect(const std::string& peer_address) override {
    open_side_channel(peer_address);
    const Window& outbox = spec().outbox;
    peer_ = trade_struct(WindowInfo{reinterpret_cast<std::uintptr_t>(outbox.data()), outbox.offset,
                                    outbox.size, spec().inbox.size, number_});
    plan_flow();
    const bool one_sided = mode_ == Mode::Rma || mode_ == Mode::Mapped;
    const std::string key =
        trade(one_sided && outbox ? MappedRegion::of(outbox.region).packed_key() : "");
    endpoint_ = worker_->connect(trade(worker_->address()));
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
    fetching_is_copying_ =
        !on_gpu_ && std::all_of(lanes.begin(), lanes.end(),
                                [](const std::string& lane) { return lane.ends_with("/memory"); });
  }

  // A lane may need the sender's progress until the last byte is out, or to serve a get.
  void flush() override {
    settle();
    await([this] { return outgoing_.empty(); });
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
  struct Outgoing {
    // UCX reads the header until the send completes.
    Envelope envelope;
    BriefEnvelope brief{};
    Request frame_sent;
    Request piece_sent;

    [[nodiscard]] bool done() const { return frame_sent.done() && piece_sent.done(); }
  };
  struct Incoming {
    Piece* piece;
    Request request;
  };

  void plan_flow() {
    const std::uint64_t max_piece = spec().max_payload;
    const auto [slot, depth] = slot_and_depth(max_piece, settings_.options.number("ucx.slot"),
                                              settings_.options.number("ucx.depth"));
    const bool into_ring = mode_ != Mode::Mapped && !spec().inbox;
    const bool into_peers_ring = mode_ != Mode::Mapped && peer_.inbox_size == 0;
    start({.depth = depth,
           .send_limit = into_peers_ring ? slot : max_piece,
           .receive_limit = into_ring ? slot : max_piece});
    if (!into_ring || peer_.outbox_size == 0) return;
    allocate_ring(depth, slot);
    for (std::uint64_t number = 0; number < depth; ++number)
      free_slots_.push_back(ring()->bytes().data() + slot_offset(number));
  }

  void unpack_peer_key(const std::string& key) {
    ucp_rkey_h unpacked = nullptr;
    check(ucp_ep_rkey_unpack(endpoint_, key.data(), &unpacked), "ucp_ep_rkey_unpack");
    key_.reset(unpacked);
    if (on_gpu_) return;
    void* mapped = nullptr;
    if (ucp_rkey_ptr(unpacked, peer_.outbox_address, &mapped) == UCS_OK) {
      peers_outbox_ = static_cast<std::byte*>(mapped);
      huge_view_ = huge_page_view(
          {peers_outbox_ - peer_.outbox_offset, peer_.outbox_offset + peer_.outbox_size});
      if (huge_view_.data() != nullptr) peers_outbox_ = huge_view_.data() + peer_.outbox_offset;
      map_pages_now({peers_outbox_, peer_.outbox_size});
    } else if (mode_ == Mode::Mapped) {
      throw Error(
          fmt::format("ucx.mode=mapped needs a shared-memory lane, and this link has {}; run on "
                      "one host with sysv or posix in ucx.tls, or use ucx.mode=am",
                      fmt::join(lanes_of(endpoint_), ",")));
    }
  }

  void transmit(const Frame& frame) override {
    Outgoing& outgoing = *next_outgoing_;
    const std::byte* data = spec().outbox.data() + frame.offset;
    const bool in_frame = mode_ == Mode::ActiveMessage && frame.size > 0;
    ucp_request_param_t parameters = in_frame ? params_for(spec().outbox.region) : eager_params();
    if (in_frame && on_gpu_) {  // Eager data would arrive in host memory.
      parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
      parameters.flags = UCP_AM_SEND_FLAG_RNDV;
    }
    std::span<const std::byte> header = std::as_bytes(std::span(&outgoing.envelope, 1));
    if (in_frame && frame.size == frame.message.size) {
      outgoing.brief = BriefEnvelope::of({frame, peer_.link});
      header = std::as_bytes(std::span(&outgoing.brief, 1));
    } else {
      outgoing.envelope = {frame, peer_.link};
    }
    outgoing.frame_sent = {
        ucp_am_send_nbx(endpoint_, peer_.inbox_size > 0 ? kLandingHandler : kLendingHandler,
                        header.data(), header.size(), in_frame ? data : nullptr,
                        in_frame ? frame.size : 0, &parameters),
        "ucp_am_send_nbx"};
    if (mode_ == Mode::Tag && frame.size > 0) {
      const ucp_request_param_t tagged = params_for(spec().outbox.region);
      outgoing.piece_sent = {
          ucp_tag_send_nbx(endpoint_, data, frame.size, tag_of(peer_.link, frame.number), &tagged),
          "ucp_tag_send_nbx"};
    }
    if (!outgoing.done())
      outgoing_.push_back(std::exchange(next_outgoing_, std::make_unique<Outgoing>()));
    reap_sends();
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
    const Window& inbox = spec().inbox;
    if (arrival.size == 0 || !arrival.eager || !inbox) return arrival.size > 0;
    // A piece that is out of bounds is skipped here, and take() throws for it later.
    if (arrival.size <= inbox.size && frame.offset <= inbox.size - arrival.size)
      std::memcpy(inbox.data() + frame.offset, arrival.data, arrival.size);
    return false;
  }

  bool progress() override {
    bool worked = worker_->progress() || !arrivals_.empty();
    for (const Arrival& arrival : arrivals_) take(arrival);
    arrivals_.clear();
    // If this core does the copy, fetching one piece at a time keeps it cached for the reduction.
    while (!unfetched_.empty() && (!fetching_is_copying_ || incoming_.empty())) {
      auto [piece, data] = unfetched_.front();
      unfetched_.pop_front();
      incoming_.push_back({piece, fetch(*piece, data)});
      worked = true;
      if (incoming_.back().request.done()) break;
    }
    for (; !incoming_.empty() && incoming_.front().request.done(); incoming_.pop_front()) {
      incoming_.front().piece->ready = true;
      worked = true;
    }
    reap_sends();
    return worked;
  }

  void take(const Arrival& arrival) {
    Piece* piece = accept(arrival.frame);
    if (piece == nullptr || piece->ready) return;
    if (mode_ == Mode::ActiveMessage && arrival.eager) {
      piece->data = spec().inbox ? place_of(arrival.frame) : static_cast<std::byte*>(arrival.data);
      if (!spec().inbox) piece->handle = kInUcxBuffer;
      piece->ready = true;
    } else {
      unfetched_.emplace_back(piece, arrival.data);
    }
  }

  void retire(const Piece& piece) override {
    auto* data = const_cast<std::byte*>(piece.data);
    if (piece.handle == kInUcxBuffer) ucp_am_data_release(worker_->get(), data);
    if (piece.handle == kInSlot) free_slots_.push_back(data);
  }

  // Takes the most recently freed slot, which is still in cache. Credits ensure that one is free.
  std::byte* take_slot(Piece& piece) {
    piece.handle = kInSlot;
    std::byte* slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }

  Request fetch(Piece& piece, void* active_message) {
    const Frame& frame = piece.frame;
    check_bounds({.offset = frame.offset, .size = frame.size}, peer_.outbox_size);
    if (mode_ == Mode::Mapped) {
      piece.data = peers_outbox_ + frame.offset;
      return {};
    }
    std::byte* place = spec().inbox ? place_of(frame) : take_slot(piece);
    piece.data = place;
    const ucp_request_param_t parameters = params_for(spec().inbox ? spec().inbox.region : ring());
    if (mode_ == Mode::Tag) {
      return {ucp_tag_recv_nbx(worker_->get(), place, frame.size, tag_of(number_, frame.number),
                               UINT64_MAX, &parameters),
              "ucp_tag_recv_nbx"};
    }
    if (mode_ == Mode::Rma) {
      return {ucp_get_nbx(endpoint_, place, frame.size, peer_.outbox_address + frame.offset,
                          key_.get(), &parameters),
              "ucp_get_nbx"};
    }
    return {ucp_am_recv_data_nbx(worker_->get(), active_message, place, frame.size, &parameters),
            "ucp_am_recv_data_nbx"};
  }

  void reap_sends() {
    while (!outgoing_.empty() && outgoing_.front()->done()) outgoing_.pop_front();
  }

  void nap() override {
    if (!worker_->arm()) return yield_while_busy();
    // The GPU's lanes finish a transfer without any event, and EFA's has none at all.
    const bool may_miss = lacks_events_ || !incoming_.empty() || !outgoing_.empty();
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
  bool fetching_is_copying_ = false;
  Mode mode_;
  WindowInfo peer_;
  std::deque<std::unique_ptr<Outgoing>> outgoing_;
  // Most small sends complete at once, so this object is usually reused.
  std::unique_ptr<Outgoing> next_outgoing_ = std::make_unique<Outgoing>();
  std::vector<Arrival> arrivals_;
  std::uint64_t highest_number_ = 0;  // The highest values in the frames received, for widen().
  std::uint64_t highest_consumed_ = 0;
  std::shared_ptr<Worker> worker_;
  std::uint64_t number_;
  ucp_ep_h endpoint_ = nullptr;
  Owned<ucp_rkey, ucp_rkey_destroy> key_;
  Mapping huge_view_;
  std::byte* peers_outbox_ = nullptr;
  std::deque<std::pair<Piece*, void*>> unfetched_;
  std::deque<Incoming> incoming_;
  std::vector<std::byte*> free_slots_;
};

}  // namespace

std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
                                std::shared_ptr<Worker> worker, const Settings& settings,
                                net::Dialer& dialer) {
  return std::make_unique<UcxLink>(spec, endpoint, context, std::move(worker), settings, dialer);
}

}  // namespace psbench::transport::ucx
