#include "psbench/transport/shm/shm_transport.h"

#include <fmt/format.h>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/shm/shm_link.h"

namespace psbench::transport::shm {
namespace {

class ShmEndpoint final : public Endpoint {
 public:
  explicit ShmEndpoint(const Settings& settings)
      : dialer_(net::Address::anonymous_unix(), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    if (use.outbox) return std::make_unique<SharedRegion>(bytes);
    return std::make_unique<PrivateRegion>(bytes);
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return shm::make_link(spec, dialer_);
  }

 private:
  net::Dialer dialer_;
};

class ShmTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    return {.name = "shm",
            .summary = "shared memory; the receiver reads the sender's pages",
            .auto_chunk = 4 << 20};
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

}  // namespace psbench::transport::shm
