#include "psbench/transport/gpu/staging.h"

#include <algorithm>
#include <array>

namespace psbench::transport {
namespace {

// A pinned host copy of a window. It has the window's full size, because a link requires a chunk's
// bytes to stay unchanged until the reply.
struct StagingBuffer {
  StagingBuffer() = default;
  StagingBuffer(Endpoint& host, Gpu& gpu, std::uint64_t bytes, RegionUse use)
      : region(host.allocate(bytes, use)),
        pinned(gpu.pin(region->bytes())),
        window{region.get(), 0, bytes} {}

  std::unique_ptr<Region> region;
  std::shared_ptr<void> pinned;
  Window window;
};

class StagedLink final : public Link {
 public:
  StagedLink(const LinkSpec& spec, Endpoint& host, Gpu& gpu) : spec_(spec), gpu_(gpu) {
    if (spec.outbox) outgoing_ = StagingBuffer(host, gpu, spec.outbox.size, {.outbox = true});
    if (spec.incoming_extent > 0) {
      const std::uint64_t bytes = std::max(spec.incoming_extent, spec.inbox.size);
      incoming_ = StagingBuffer(host, gpu, bytes, {.inbox = true});
      if (!spec.inbox) slot_ = gpu.allocate(spec.max_payload);
    }
    for (Download& download : downloads_) download.done = gpu.make_marker();
    LinkSpec on_host = spec;
    on_host.outbox = outgoing_.window;
    on_host.inbox = incoming_.window;
    host_ = host.make_link(on_host);
  }

  std::string address() override { return host_->address(); }
  void connect(const std::string& peer_address) override { host_->connect(peer_address); }

  void send(const Message& message) override {
    check_bounds(message, spec_.outbox.size);
    if (message.size == 0) {
      forward_all();
      return host_->send(message);
    }
    if (started_ - forwarded_ == downloads_.size()) forward_oldest();
    Download& download = downloads_[started_++ % downloads_.size()];
    download.message = message;
    gpu_.copy(outgoing_.window.data() + message.offset, spec_.outbox.data() + message.offset,
              message.size);
    download.done->place();
    while (forwarded_ < started_ && oldest().done->reached()) forward_oldest();
  }

  Message receive() override {
    forward_all();
    const Message message = host_->receive();
    if (message.size == 0) return message;
    if (spec_.inbox) check_destination({message}, spec_.inbox.size);
    check_bounds({.size = message.size}, spec_.max_payload);
    // One slot is enough: the stream orders this copy after the work on the previous view.
    std::byte* place =
        spec_.inbox ? spec_.inbox.data() + message.destination() : slot_->bytes().data();
    gpu_.copy(place, incoming_.window.data() + message.destination(), message.size);
    view_ = {place, message.size};
    return message;
  }

  std::span<const std::byte> borrow() override { return view_; }
  void release() override {}

  void progress_until(const std::function<bool()>& done) override {
    forward_all();
    host_->progress_until(done);
  }

  void flush() override {
    forward_all();
    host_->flush();
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts = host_->facts();
    facts[kGpuPathFact] = "staging";
    return facts;
  }

  [[nodiscard]] std::map<std::string, double> counters() const override {
    return host_->counters();
  }

 private:
  struct Download {
    Message message;
    std::unique_ptr<Gpu::Marker> done;
  };

  Download& oldest() { return downloads_[forwarded_ % downloads_.size()]; }

  void forward_oldest() {
    oldest().done->wait();
    host_->send(oldest().message);
    ++forwarded_;
  }

  void forward_all() {
    while (forwarded_ < started_) forward_oldest();
  }

  LinkSpec spec_;
  Gpu& gpu_;
  StagingBuffer outgoing_;
  StagingBuffer incoming_;
  std::unique_ptr<Region> slot_;
  std::array<Download, 4> downloads_;
  std::uint64_t started_ = 0;
  std::uint64_t forwarded_ = 0;
  std::span<const std::byte> view_;
  std::unique_ptr<Link> host_;
};

class StagedEndpoint final : public Endpoint {
 public:
  StagedEndpoint(std::unique_ptr<Endpoint> host, Gpu& gpu) : host_(std::move(host)), gpu_(gpu) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse /*use*/) override {
    return gpu_.allocate(bytes);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return std::make_unique<StagedLink>(spec, *host_, gpu_);
  }

 private:
  std::unique_ptr<Endpoint> host_;
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Endpoint> open_staged(const Transport& transport, const Settings& settings) {
  Settings on_host = settings;
  on_host.gpu = nullptr;
  return std::make_unique<StagedEndpoint>(transport.open(on_host), *settings.gpu);
}

std::unique_ptr<Endpoint> open_endpoint(const Transport& transport, const Settings& settings) {
  const bool staged = settings.gpu != nullptr && transport.describe().memory == MemorySupport::Host;
  return staged ? open_staged(transport, settings) : transport.open(settings);
}

}  // namespace psbench::transport
