#include "psbench/transport/shm/shm_transport.h"

#include <fmt/format.h>

#include <cstring>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/shm/mapped_link.h"
#include "psbench/transport/shm/streaming_copy.h"

namespace psbench::transport::shm {
namespace {

class ShmLink final : public MappedLink {
 public:
  ShmLink(const LinkSpec& spec, net::Dialer& dialer) : MappedLink(spec, dialer, MemoryKind::Host) {}

 private:
  void share_region(const Region& region, const FileDescriptor& socket) override {
    net::send_file(socket, dynamic_cast<const SharedRegion&>(region).file(), *spec().waiter);
  }

  const std::byte* map_region(const FileDescriptor& socket, std::uint64_t offset,
                              std::uint64_t size) override {
    peer_region_ = Mapping(net::receive_file(socket, *spec().waiter), offset + size, false);
    prefer_huge_pages(peer_region_.bytes().subspan(offset));
    map_pages_now(peer_region_.bytes().subspan(offset));
    return peer_region_.data();
  }

  void copy(std::byte* to, std::span<const std::byte> from,
            std::span<const std::byte> rest) override {
    if (bypasses_cache(spec().inbox.size, from.size()))
      return streaming_copy(to, from, rest.empty() ? next_payload() : rest);
    std::memcpy(to, from.data(), from.size());
  }

  Mapping peer_region_;
};

class ShmEndpoint final : public Endpoint {
 public:
  explicit ShmEndpoint(const Settings& settings)
      : dialer_(net::Address::anonymous_unix(), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    if (use.outbox) return std::make_unique<SharedRegion>(bytes);
    return std::make_unique<PrivateRegion>(bytes);
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return std::make_unique<ShmLink>(spec, dialer_);
  }

  [[nodiscard]] bool lends_senders_memory() const override { return true; }

 private:
  net::Dialer dialer_;
};

class ShmTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    return {.name = "shm",
            .summary = "shared memory; the receiver reads the sender's pages",
            .options = {streams_option("shm")},
            .auto_chunk = 4 << 20,
            .one_host_only = true,
            // The sender is idle, so its core can reduce half of the data.
            .auto_streams = 2};
  }

  [[nodiscard]] Probe probe(const Settings& /*settings*/) const override {
    try {
      const SharedRegion trial(4096);
      net::listen_at(net::make_socket(AF_UNIX), net::Address::anonymous_unix());
    } catch (const Error& error) {
      throw Unavailable(
          fmt::format("{}; the sandbox must allow memfd_create and Unix sockets", error.what()));
    }
    return {};
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<ShmEndpoint>(settings);
  }
};

}  // namespace

const Transport& transport() {
  static const ShmTransport instance;
  return instance;
}

Traits traits() {
  return {.cooperative = true,
          .link_bytes = MappedLink::link_bytes,
          .duplex_bytes = UINT64_MAX,
          .lands_at_destination = true};
}

}  // namespace psbench::transport::shm
