// Every frame is an untagged message. Its piece is within it if small, and otherwise a tagged
// message, or a write whose completion data is the piece's number. A piece is ready once both it
// and its frame have come, so nothing relies on the order in which a provider delivers.
#include "psbench/transport/libfabric/libfabric_link.h"

#include <fmt/format.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

#include "psbench/transport/credit/credit_link.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/libfabric/rdm_endpoint.h"
#include "psbench/transport/net/route.h"

namespace psbench::transport::libfabric {
namespace {

// Up to this, two copies cost less than a second message.
constexpr std::uint64_t kLargestWithinFrame = 8 << 10;
constexpr std::uint64_t kFrameBytes = 64;
static_assert(sizeof(Frame) <= kFrameBytes);
// A piece in flight has a frame each way, one for itself and one for credit, and its own transfer.
constexpr std::uint64_t kFramesPerPiece = 2;
constexpr std::uint64_t kRequestsPerPiece = 3;

struct LinkInfo {
  std::uint64_t largest_message = 0;
  std::uint64_t largest_injected = 0;
  std::uint64_t requests = 0;
  bool sends = false;
  bool lands = false;
  bool on_gpu = false;
};

enum class Verb : std::uint8_t { SendFrame, ReceiveFrame, SendPiece, ReceivePiece, WritePiece };

struct Request {
  fi_context2 for_provider{};  // First, so that a completion's context is the request.
  Verb verb = Verb::SendFrame;
  std::span<std::byte> bytes;
  void* descriptor = nullptr;
  std::uint64_t slot = 0;           // Of the piece.
  std::uint64_t remote_offset = 0;  // For a write.
};

class LibfabricLink final : public CreditLink {
 public:
  LibfabricLink(const LinkSpec& spec, Endpoint& endpoint, std::shared_ptr<Domain> domain,
                const Settings& settings, net::Dialer& dialer)
      : CreditLink(spec, endpoint, dialer, settings.gpu),
        settings_(settings),
        writes_(settings.options.text("libfabric.mode") == "write"),
        port_(std::move(domain),
              kRequestsPerPiece * slots_for(spec.max_payload, settings.options).second) {}

  void connect(const std::string& peer_address) override {
    open_side_channel(peer_address);
    const Offer& offer = port_.domain().offer();
    if (const std::string theirs = trade(offer.provider()); theirs != offer.provider()) {
      throw Error(
          fmt::format("this end has the provider {}, and its peer {}; set libfabric.provider",
                      offer.provider(), theirs));
    }
    plan_flow();
    register_windows();
    make_frames();
    port_.connect(trade(port_.address()));
    if (!greet()) {
      throw Error(fmt::format(
          "the peer is unreachable over {} {}; check the fabric and its firewall (EFA's security "
          "group must allow all traffic within itself), or choose another libfabric.device",
          offer.provider(), offer.nic().name));
    }
    port_.unlink_shared_memory();
    // Its sockets are bound to an address and not to a device, so the kernel's routes decide.
    if (!settings_.one_host && offer.nic().name.empty())
      interface_ = net::interface_towards(net::Address::of_peer(side_channel()));
    if (settings_.interface_chosen) net::check_leaves_by(settings_.interface, interface_);
  }

  void flush() override {
    settle();
    await([this] { return sending_ == 0; });
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts = port_.domain().facts();
    facts["libfabric.depth"] = std::to_string(flow().depth);
    if (!interface_.empty()) facts[kInterfaceFact] = interface_;
    return facts;
  }

 private:
  void plan_flow() {
    const fi_info& info = port_.domain().info();
    const LinkInfo own{
        info.ep_attr->max_msg_size,
        info.tx_attr->inject_size,
        std::min({info.tx_attr->size, info.rx_attr->size,
                  kRequestsPerPiece * slots_for(spec().max_payload, settings_.options).second}),
        static_cast<bool>(spec().outbox),
        static_cast<bool>(spec().inbox),
        settings_.gpu != nullptr};
    peer_ = trade_struct(own);
    const std::uint64_t most =
        std::min({spec().max_payload, own.largest_message, peer_.largest_message}) / kGranule *
        kGranule;
    const auto [slot, wanted_depth] = slots_for(most, settings_.options);
    const std::uint64_t depth = std::clamp<std::uint64_t>(
        std::min(own.requests, peer_.requests) / kRequestsPerPiece, 1, wanted_depth);
    start({.depth = depth,
           .send_limit = peer_.lands ? most : slot,
           .receive_limit = own.lands ? most : slot});
    // The frame must not push a piece onto a provider's slower path for large messages.
    const std::uint64_t injected = std::min(own.largest_injected, peer_.largest_injected);
    within_frames_ = !writes_ && !own.on_gpu && !peer_.on_gpu && most <= kLargestWithinFrame &&
                     (most > injected || kFrameBytes + most <= injected);
    if (peer_.sends && !own.lands && !within_frames_) allocate_ring(depth, slot);
    halves_.resize(depth);
  }

  void register_windows() {
    if (within_frames_) return;
    if (spec().outbox) {
      outbox_descriptor_ =
          fi_mr_desc(&port_.register_region(*spec().outbox.region, writes_ ? FI_WRITE : FI_SEND));
    }
    RemoteWindow offered;
    if (const Window target =
            ring() == nullptr ? spec().inbox : Window{ring(), 0, ring()->bytes().size()}) {
      fid_mr& keys = port_.register_region(*target.region, writes_ ? FI_REMOTE_WRITE : FI_RECV);
      target_descriptor_ = fi_mr_desc(&keys);
      offered = port_.domain().offer_window(target, keys);
    }
    if (writes_) remote_ = trade_struct(offered);
  }

  void make_frames() {
    const std::uint64_t count = kFramesPerPiece * flow().depth;
    const auto bytes_for = [&](bool has_pieces, std::uint64_t limit) {
      return kFrameBytes + (within_frames_ && has_pieces ? limit : 0);
    };
    const auto padded = [](std::uint64_t bytes) {
      return (bytes + kFrameBytes - 1) / kFrameBytes * kFrameBytes;
    };
    const std::uint64_t in = padded(bytes_for(peer_.sends, flow().receive_limit));
    const std::uint64_t out =
        padded(bytes_for(static_cast<bool>(spec().outbox), flow().send_limit));
    frames_ = std::make_unique<PrivateRegion>(count * (in + out));
    void* descriptor = fi_mr_desc(&port_.register_region(*frames_, FI_SEND | FI_RECV));
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::span<std::byte> both = frames_->bytes().subspan(i * (in + out), in + out);
      submit(requests_.emplace_back(
          Request{.verb = Verb::ReceiveFrame, .bytes = both.first(in), .descriptor = descriptor}));
      free_frames_.push_back(&requests_.emplace_back(
          Request{.verb = Verb::SendFrame, .bytes = both.last(out), .descriptor = descriptor}));
    }
  }

  void submit_piece(const Request& wanted) {
    if (free_pieces_.empty()) free_pieces_.push_back(&requests_.emplace_back());
    Request& request = *free_pieces_.back() = wanted;
    free_pieces_.pop_back();
    submit(request);
  }

  void submit(Request& request) {
    if (request.verb != Verb::ReceiveFrame && request.verb != Verb::ReceivePiece) {
      ++sending_;
      sends_.push_back(&request);
    } else {
      receives_.push_back(&request);
    }
    post_waiting();
  }

  // A provider that has no room, or no connection yet, is asked again after its next progress.
  bool post_waiting() {
    bool posted = false;
    for (std::deque<Request*>* waiting : {&receives_, &sends_}) {
      for (; !waiting->empty(); waiting->pop_front(), posted = true) {
        const ssize_t status = post(*waiting->front());
        if (status == -FI_EAGAIN) break;
        if (status < 0) net::check_peer_alive(side_channel());
        check(status, "posting a transfer");
      }
    }
    return posted;
  }

  ssize_t post(Request& request) {
    fid_ep* own = port_.get();
    std::byte* data = request.bytes.data();
    const std::size_t size = request.bytes.size();
    switch (request.verb) {
      case Verb::SendFrame:
        return fi_send(own, data, size, request.descriptor, port_.peer(), &request);
      case Verb::ReceiveFrame:
        return fi_recv(own, data, size, request.descriptor, FI_ADDR_UNSPEC, &request);
      case Verb::SendPiece:
        return fi_tsend(own, data, size, request.descriptor, port_.peer(), request.slot, &request);
      case Verb::ReceivePiece:
        return fi_trecv(own, data, size, request.descriptor, FI_ADDR_UNSPEC, request.slot, 0,
                        &request);
      case Verb::WritePiece:
        return fi_writedata(own, data, size, request.descriptor, request.slot, port_.peer(),
                            remote_.address + request.remote_offset, remote_.key, &request);
    }
    return -FI_EINVAL;
  }

  void transmit(const Frame& frame) override {
    await([this] { return !free_frames_.empty(); });
    Request& header = *free_frames_.back();
    free_frames_.pop_back();
    const std::span<std::byte> piece(spec().outbox.data() + frame.offset, frame.size);
    header.bytes = {header.bytes.data(), kFrameBytes + (within_frames_ ? frame.size : 0)};
    std::memcpy(header.bytes.data(), &frame, sizeof frame);
    if (within_frames_) std::copy(piece.begin(), piece.end(), header.bytes.data() + kFrameBytes);
    submit(header);
    if (piece.empty() || within_frames_) return;
    const std::uint64_t slot = frame.number % flow().depth;
    const std::uint64_t offset = peer_.lands ? frame.offset : slot * flow().send_limit;
    if (writes_) check_bounds({.offset = offset, .size = frame.size}, remote_.size);
    // The slot stands for the number, and fits the fewest bits of tag or data that a provider has.
    submit_piece({.verb = writes_ ? Verb::WritePiece : Verb::SendPiece,
                  .bytes = piece,
                  .descriptor = outbox_descriptor_,
                  .slot = slot,
                  .remote_offset = offset});
  }

  bool progress() override {
    std::array<fi_cq_data_entry, 16> buffer;
    std::span<fi_cq_data_entry> completions;
    try {
      completions = port_.poll(buffer);
    } catch (const Error&) {
      net::check_peer_alive(side_channel());
      throw;
    }
    for (const fi_cq_data_entry& completion : completions) {
      // Some releases of shm, such as 2.1, leave the flag out. Only a peer's write has no context.
      if ((completion.flags & FI_REMOTE_WRITE) != 0 || completion.op_context == nullptr) {
        note_half(static_cast<std::uint32_t>(completion.data));
      } else {
        complete(*static_cast<Request*>(completion.op_context));
      }
    }
    return post_waiting() || !completions.empty();
  }

  void complete(Request& request) {
    if (request.verb == Verb::ReceiveFrame) return take_frame(request);
    if (request.verb == Verb::ReceivePiece) {
      note_half(request.slot);
    } else {
      --sending_;
    }
    (request.verb == Verb::SendFrame ? free_frames_ : free_pieces_).push_back(&request);
  }

  void take_frame(Request& request) {
    Frame frame;
    std::memcpy(&frame, request.bytes.data(), sizeof frame);
    Piece* piece = accept(frame);
    if (piece != nullptr && !piece->ready && within_frames_) {
      piece->data = request.bytes.data() + kFrameBytes;
      piece->handle = reinterpret_cast<std::uintptr_t>(&request);
      piece->ready = true;
      return;
    }
    if (piece != nullptr && !piece->ready) expect_piece(*piece);
    submit(request);
  }

  void expect_piece(Piece& piece) {
    std::byte* place = place_of(piece.frame);
    const std::uint64_t slot = piece.frame.number % flow().depth;
    piece.data = place;
    note_half(slot);
    if (writes_) return;
    submit_piece({.verb = Verb::ReceivePiece,
                  .bytes = {place, piece.frame.size},
                  .descriptor = target_descriptor_,
                  .slot = slot});
  }

  // The frame of this slot's piece has come, or its payload has.
  void note_half(std::uint64_t slot) {
    if (slot >= halves_.size()) throw Error("the peer wrote a piece that it had no credit for");
    if (++halves_[slot] < 2) return;
    halves_[slot] = 0;
    piece_numbered(slot).ready = true;
  }

  void retire(const Piece& piece) override {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (piece.handle != 0) receives_.push_back(reinterpret_cast<Request*>(piece.handle));
  }

  // Not every provider has events, and some miss their own timers and connections.
  void nap() override {
    if (port_.arm()) {
      nap_on(port_.event_fd(), next_short_nap());
    } else {
      give_way();
    }
  }

  const Settings& settings_;
  bool writes_;
  bool within_frames_ = false;
  LinkInfo peer_;
  RemoteWindow remote_;
  std::string interface_;
  // Before the endpoint, which may use them until it is closed.
  std::unique_ptr<Region> frames_;
  std::deque<Request> requests_;
  RdmEndpoint port_;
  void* outbox_descriptor_ = nullptr;
  void* target_descriptor_ = nullptr;

  std::vector<Request*> free_frames_;
  std::vector<Request*> free_pieces_;
  std::deque<Request*> sends_;  // These two have not been posted yet.
  std::deque<Request*> receives_;
  std::uint64_t sending_ = 0;
  std::vector<std::uint8_t> halves_;
};

}  // namespace

std::pair<std::uint64_t, std::uint64_t> slots_for(std::uint64_t most, const Options& options) {
  // Each large piece costs a provider a rendezvous, and from this size on EFA reads it in place.
  constexpr std::uint64_t kAutoSlot = 1 << 20;
  return CreditLink::slot_and_depth(most, options.number("libfabric.slot").value_or(kAutoSlot),
                                    options.number("libfabric.depth"));
}

std::unique_ptr<Link> make_link(const LinkSpec& spec, Endpoint& endpoint,
                                std::shared_ptr<Domain> domain, const Settings& settings,
                                net::Dialer& dialer) {
  return std::make_unique<LibfabricLink>(spec, endpoint, std::move(domain), settings, dialer);
}

}  // namespace psbench::transport::libfabric
