// Every frame is the header of an active message. Its piece is that message's data, a tagged
// message, a get by the receiver, or is simply read where it lies. Nothing relies on the order in
// which UCX delivers.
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
#include "psbench/transport/software_rdma.h"
#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {
namespace {

constexpr unsigned kFrameHandler = 0;
// A piece's handle says whose memory holds it.
constexpr std::uint64_t kInUcxBuffer = 1;
constexpr std::uint64_t kInSlot = 2;
constexpr std::chrono::seconds kCloseLimit{1};

struct WindowCard {
  std::uint64_t outbox_address = 0;
  std::uint64_t outbox_offset = 0;
  std::uint64_t outbox_size = 0;
  std::uint64_t inbox_size = 0;
};

// Tells UCX that the memory is registered already, which saves it a look-up.
ucp_request_param_t within(const Region* region) {
  ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = memory_type_of(*region)};
#if UCP_API_VERSION >= UCP_VERSION(1, 14)
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  parameters.memh = MappedRegion::of(region).handle();
#endif
  return parameters;
}

// Never by rendezvous, which a low UCX_RNDV_THRESH would choose and which needs the peer's
// progress.
ucp_request_param_t header_only() {
  return {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_AM_SEND_FLAG_EAGER};
}

class UcxLink final : public CreditLink {
 public:
  UcxLink(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
          const Settings& settings, net::Dialer& dialer)
      : CreditLink(spec, endpoint, dialer, settings.gpu),
        context_(context),
        options_(settings.options),
        on_gpu_(settings.gpu != nullptr),
        mode_(context.mode()),
        worker_(context) {
    const ucp_am_handler_param_t handler{
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = kFrameHandler,
        .flags = UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA,
        .cb = on_frame,
        .arg = this};
    check(ucp_worker_set_am_recv_handler(worker_.get(), &handler),
          "ucp_worker_set_am_recv_handler");
  }

  ~UcxLink() override {
    for (const Incoming& incoming : incoming_) incoming.request.cancel(worker_.get());
    const bool quiet = incoming_.empty() && outgoing_.empty() && !spec().waiter->cancelled();
    incoming_.clear();
    for (Outgoing& outgoing : outgoing_) outgoing = {outgoing.frame};
    if (quiet && worker_.endpoint() != nullptr) close_in_step();
  }

  void connect(const std::string& peer_address) override {
    open_side_channel(peer_address);
    const Window& outbox = spec().outbox;
    peer_ = trade_struct(WindowCard{reinterpret_cast<std::uintptr_t>(outbox.data()), outbox.offset,
                                    outbox.size, spec().inbox.size});
    plan_flow();
    const bool one_sided = mode_ == Mode::Rma || mode_ == Mode::Mapped;
    const std::string key =
        trade(one_sided && outbox ? MappedRegion::of(outbox.region).packed_key() : "");
    worker_.connect(trade(worker_.address()));
    // Before the greeting, on whose heels the first piece may come.
    if (!key.empty()) reach_peers_outbox(key);
    if (!greet()) {
      throw Error(
          fmt::format("the peer is unreachable over {}; choose other ucx.devices, or on RoCE "
                      "another UCX_IB_GID_INDEX",
                      fmt::join(worker_.lanes(), ",")));
    }
    const std::set<std::string> lanes = worker_.lanes();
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
    const std::set<std::string> lanes = worker_.lanes();
    facts["ucx.lanes"] = fmt::format("{}", fmt::join(lanes, ","));
    for (const std::string& lane : lanes) {
      const std::size_t start = lane.find('/') + 1;
      const std::string device = lane.substr(start, lane.find(':') - start);
      if (is_software_rdma(device)) facts[kEmulatedFact] = device + " is a software RDMA device";
    }
    facts["ucx.depth"] = std::to_string(flow().depth);
    return facts;
  }

 private:
  struct Outgoing {
    Frame frame;  // UCX reads the header until the send completes.
    Request frame_sent;
    Request piece_sent;
  };
  struct Arrival {
    Frame frame;
    void* data = nullptr;  // An active message's data, or the handle with which to fetch it.
    bool eager = false;
  };
  struct Incoming {
    Piece* piece;
    Request request;
  };

  void plan_flow() {
    const std::uint64_t most = spec().max_payload;
    const auto [slot, depth] =
        slot_and_depth(most, options_.number("ucx.slot"), options_.number("ucx.depth"));
    const bool into_ring = mode_ != Mode::Mapped && !spec().inbox;
    const bool into_peers_ring = mode_ != Mode::Mapped && peer_.inbox_size == 0;
    start({.depth = depth,
           .send_limit = into_peers_ring ? slot : most,
           .receive_limit = into_ring ? slot : most});
    if (!into_ring || peer_.outbox_size == 0) return;
    allocate_ring(depth, slot);
    for (std::uint64_t number = 0; number < depth; ++number)
      free_slots_.push_back(ring()->bytes().data() + slot_offset(number));
  }

  void reach_peers_outbox(const std::string& key) {
    ucp_rkey_h unpacked = nullptr;
    check(ucp_ep_rkey_unpack(worker_.endpoint(), key.data(), &unpacked), "ucp_ep_rkey_unpack");
    key_.reset(unpacked);
    if (on_gpu_) return;
    void* mapped = nullptr;
    if (ucp_rkey_ptr(unpacked, peer_.outbox_address, &mapped) == UCS_OK) {
      peers_outbox_ = static_cast<std::byte*>(mapped);
      huge_view_ = huge_page_view(
          {peers_outbox_ - peer_.outbox_offset, peer_.outbox_offset + peer_.outbox_size});
      if (huge_view_.data() != nullptr) peers_outbox_ = huge_view_.data() + peer_.outbox_offset;
    } else if (mode_ == Mode::Mapped) {
      throw Error(
          fmt::format("ucx.mode=mapped needs a shared-memory lane, and this link has {}; run on "
                      "one host with sysv or posix in ucx.tls, or use ucx.mode=am",
                      fmt::join(worker_.lanes(), ",")));
    }
  }

  void transmit(const Frame& frame) override {
    Outgoing& outgoing = outgoing_.emplace_back(Outgoing{frame});
    const std::byte* data = spec().outbox.data() + frame.offset;
    const bool in_frame = mode_ == Mode::ActiveMessage && frame.size > 0;
    ucp_request_param_t parameters = in_frame ? within(spec().outbox.region) : header_only();
    if (in_frame && on_gpu_) {  // Eager data would arrive in host memory.
      parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
      parameters.flags = UCP_AM_SEND_FLAG_RNDV;
    }
    outgoing.frame_sent = {
        ucp_am_send_nbx(worker_.endpoint(), kFrameHandler, &outgoing.frame, sizeof frame,
                        in_frame ? data : nullptr, in_frame ? frame.size : 0, &parameters),
        "ucp_am_send_nbx"};
    if (mode_ == Mode::Tag && frame.size > 0) {
      const ucp_request_param_t tagged = within(spec().outbox.region);
      outgoing.piece_sent = {
          ucp_tag_send_nbx(worker_.endpoint(), data, frame.size, frame.number, &tagged),
          "ucp_tag_send_nbx"};
    }
    reap_sends();
  }

  // Runs inside ucp_worker_progress(), where nothing may throw or progress, so it only takes note.
  static ucs_status_t on_frame(void* link, const void* header, std::size_t header_size, void* data,
                               std::size_t size, const ucp_am_recv_param_t* details) noexcept {
    if (header_size != sizeof(Frame)) return UCS_OK;
    Arrival& arrival = static_cast<UcxLink*>(link)->arrivals_.emplace_back(
        Arrival{.data = data, .eager = (details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) == 0});
    std::memcpy(&arrival.frame, header, sizeof(Frame));
    // UCS_OK would drop the data, while its sender succeeds.
    return size > 0 ? UCS_INPROGRESS : UCS_OK;
  }

  bool progress() override {
    bool worked = ucp_worker_progress(worker_.get()) != 0 || !arrivals_.empty();
    for (; !arrivals_.empty(); arrivals_.pop_front()) {
      take(arrivals_.front());
    }
    // Where fetching is a copy by this core, one at a time leaves the piece in cache for its add.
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
      piece->data = static_cast<const std::byte*>(arrival.data);
      piece->handle = kInUcxBuffer;
      piece->ready = true;
    } else {
      unfetched_.emplace_back(piece, arrival.data);
    }
  }

  void retire(const Piece& piece) override {
    auto* data = const_cast<std::byte*>(piece.data);
    if (piece.handle == kInUcxBuffer) ucp_am_data_release(worker_.get(), data);
    if (piece.handle == kInSlot) free_slots_.push_back(data);
  }

  // The last one freed is still in cache. Credits keep the pieces no more than the slots.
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
    const ucp_request_param_t parameters = within(spec().inbox ? spec().inbox.region : ring());
    if (mode_ == Mode::Tag) {
      return {
          ucp_tag_recv_nbx(worker_.get(), place, frame.size, frame.number, UINT64_MAX, &parameters),
          "ucp_tag_recv_nbx"};
    }
    if (mode_ == Mode::Rma) {
      return {ucp_get_nbx(worker_.endpoint(), place, frame.size,
                          peer_.outbox_address + frame.offset, key_.get(), &parameters),
              "ucp_get_nbx"};
    }
    return {ucp_am_recv_data_nbx(worker_.get(), active_message, place, frame.size, &parameters),
            "ucp_am_recv_data_nbx"};
  }

  void reap_sends() {
    while (!outgoing_.empty() && outgoing_.front().frame_sent.done() &&
           outgoing_.front().piece_sent.done()) {
      outgoing_.pop_front();
    }
  }

  void nap() override {
    if (worker_.arm()) {
      nap_on(worker_.event_fd());
    } else {
      // Busy may only mean that a send waits for a peer which needs this core.
      ::sched_yield();
      nap_on(worker_.event_fd(), {});
    }
  }

  // Closing needs the peer's progress, so each end serves the other until both are through.
  void close_in_step() noexcept {
    const Clock::time_point deadline = Clock::now() + kCloseLimit;
    const auto serve_until = [&](auto finished) {
      while (!finished() && Clock::now() < deadline) {
        if (ucp_worker_progress(worker_.get()) == 0) ::sched_yield();
      }
    };
    try {
      const auto peer_through = [this] { return poll_one(side_channel().get(), POLLRDHUP); };
      key_.reset();
      const Request closing = worker_.close_endpoint();
      serve_until([&] { return closing.done(); });
      ::shutdown(side_channel().get(), SHUT_WR);
      serve_until(peer_through);
    } catch (const Error&) {
      return;  // The peer is gone, and the endpoint goes with the worker.
    }
  }

  const Context& context_;
  const Options& options_;
  bool on_gpu_;
  bool fetching_is_copying_ = false;
  Mode mode_;
  WindowCard peer_;
  // Before the worker, which may use them until it is destroyed.
  std::deque<Outgoing> outgoing_;
  std::deque<Arrival> arrivals_;
  Worker worker_;
  Owned<ucp_rkey, ucp_rkey_destroy> key_;
  Mapping huge_view_;
  std::byte* peers_outbox_ = nullptr;
  std::deque<std::pair<Piece*, void*>> unfetched_;
  std::deque<Incoming> incoming_;
  std::vector<std::byte*> free_slots_;
};

}  // namespace

std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint, const Context& context,
                                const Settings& settings, net::Dialer& dialer) {
  return std::make_unique<UcxLink>(spec, endpoint, context, settings, dialer);
}

}  // namespace psbench::transport::ucx
