// A complete example transport, which sends messages and their payloads over a Unix socket.
#include <psbench/transport/host_memory.h>
#include <psbench/transport/net/dialer.h>
#include <psbench/transport/traits.h>
#include <psbench/transport/transport.h>

#include <algorithm>
#include <vector>

namespace {

using namespace psbench::transport;

class UnixLink final : public Link {
 public:
  UnixLink(const LinkSpec& spec, net::Dialer& dialer, std::uint64_t staging)
      : spec_(spec), dialer_(dialer), staging_(staging / kGranule * kGranule) {}

  std::string address() override { return dialer_.address(spec_); }
  void connect(const std::string& peer_address) override {
    socket_ = dialer_.connect(spec_, peer_address);
  }

  void send(const Message& message) override {
    check_bounds(message, spec_.outbox.size);
    net::send_all(socket_, std::as_bytes(std::span(&message, 1)), *spec_.waiter);
    net::send_all(socket_, {spec_.outbox.data() + message.offset, message.size}, *spec_.waiter);
  }

  Message receive() override {
    Message message;
    read(std::as_writable_bytes(std::span(&message, 1)));
    unread_ = message.size;
    if (spec_.inbox && message.size > 0) {
      check_destination({message}, spec_.inbox.size);
      read({spec_.inbox.data() + message.destination(), message.size});
    }
    return message;
  }

  // Lends one cache-sized part at a time, so that the reduction finds it in cache.
  std::span<const std::byte> borrow() override {
    const auto view = std::span(staging_).first(std::min<std::uint64_t>(unread_, staging_.size()));
    read(view);
    unread_ -= view.size();
    return view;
  }

  void release() override {}

 private:
  void read(std::span<std::byte> bytes) { net::receive_all(socket_, bytes, *spec_.waiter); }

  LinkSpec spec_;
  net::Dialer& dialer_;
  FileDescriptor socket_;
  std::vector<std::byte> staging_;
  std::uint64_t unread_ = 0;
};

class UnixEndpoint final : public Endpoint {
 public:
  explicit UnixEndpoint(const Settings& settings)
      : dialer_(net::Address::anonymous_unix(), settings.token),
        staging_(settings.options.number("unix.staging").value_or(0)) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse /*use*/) override {
    return std::make_unique<PrivateRegion>(bytes);
  }
  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return std::make_unique<UnixLink>(spec, dialer_, staging_);
  }

 private:
  net::Dialer dialer_;
  std::uint64_t staging_;
};

class UnixTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    const OptionSpec staging{.key = "unix.staging",
                             .kind = OptionSpec::Kind::Bytes,
                             .fallback = "64KiB",
                             .help = "the most bytes received before they are reduced",
                             .min = kGranule,
                             .max = 16 << 20};
    return {.name = "unix",
            .summary = "Unix stream sockets",
            .options = {staging, streams_option("unix")},
            .auto_chunk = 1 << 20,
            .one_host_only = true};
  }

  [[nodiscard]] Probe probe(const Settings& /*settings*/) const override {
    try {
      net::listen_at(net::make_socket(AF_UNIX), net::Address::anonymous_unix());
    } catch (const Error& error) {
      throw Unavailable(std::string(error.what()) + "; the sandbox must allow Unix sockets");
    }
    return {};
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<UnixEndpoint>(settings);
  }
};

void describe_traits(Traits& traits) {
  traits.cooperative = true;  // Every wait is in net/socket.h, so several links can share a thread.
  traits.lands_at_destination = true;
}

}  // namespace

PSBENCH_TRANSPORT_MODULE(UnixTransport)
PSBENCH_TRANSPORT_TRAITS(describe_traits)
