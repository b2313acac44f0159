#include "psbench/transport/tcp/tcp_transport.h"

#include <fmt/format.h>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/tcp/congestion.h"
#include "psbench/transport/tcp/senders.h"
#include "psbench/transport/tcp/tcp_link.h"

namespace psbench::transport::tcp {
namespace {

void size_buffer(const FileDescriptor& socket, int name, std::optional<std::uint64_t> bytes) {
  // Any explicit size switches the kernel's autotuning off.
  if (bytes) net::set_option(socket, SOL_SOCKET, name, static_cast<int>(*bytes), "socket buffer");
}

// BBR paces packets with a timer, which halves the rate over loopback, where no queue builds up.
void avoid_pacing(const FileDescriptor& socket) {
  if (!congestion_control(socket).starts_with("bbr")) return;
  if (!set_congestion_control(socket, "cubic")) set_congestion_control(socket, "reno");
}

FileDescriptor make_tuned_socket(int family, const Settings& settings) {
  const Options& options = settings.options;
  FileDescriptor socket = net::make_socket(family);
  net::send_at_once(socket);
  if (settings.interface_chosen && !settings.one_host)
    net::bind_to_interface(socket, settings.interface);
  size_buffer(socket, SO_SNDBUF, options.number("tcp.sndbuf"));
  size_buffer(socket, SO_RCVBUF, options.number("tcp.rcvbuf"));
  const std::string& congestion = options.text("tcp.congestion");
  if (congestion == "auto") {
    if (settings.is_local_run()) avoid_pacing(socket);
  } else if (!set_congestion_control(socket, congestion)) {
    throw Unavailable(
        fmt::format("tcp.congestion={} is refused ({}); choose one from `sysctl "
                    "net.ipv4.tcp_allowed_congestion_control`",
                    congestion, errno_text()));
  }
  return socket;
}

net::Address local_address(const Settings& settings, std::uint16_t port) {
  const bool ipv6_loopback =
      settings.is_local_run() && settings.options.text("tcp.family") == "ipv6";
  return net::Address::resolve(ipv6_loopback ? "::1" : settings.host, port);
}

std::uint64_t link_bytes(const LinkLoad& load) {
  const bool stages = load.borrows() || load.max_payload <= kLargestStaged;
  const std::uint64_t staging = stages ? staging_bytes(load.options, 0) : 0;
  const std::uint64_t buffered = load.options.number("tcp.rcvbuf").value_or(net::kUsualBuffered);
  return (64 << 10) + std::min(staging, load.incoming_extent) +
         std::min(buffered, load.incoming_extent);
}

class TcpEndpoint final : public Endpoint {
 public:
  explicit TcpEndpoint(const Settings& settings)
      : settings_(settings),
        dialer_(local_address(settings, settings.port), settings.token,
                [this](int family) { return make_tuned_socket(family, settings_); }) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    if (use.outbox) return allocate_outbox(settings_.options.text("tcp.send"), bytes);
    return std::make_unique<PrivateRegion>(bytes);
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return tcp::make_link(spec, settings_, dialer_);
  }

 private:
  Settings settings_;
  net::Dialer dialer_;
};

class TcpTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {.name = "tcp",
            .summary = "kernel TCP sockets",
            .options = {{"tcp.send",
                         Kind::Choice,
                         "auto",
                         "how payloads enter the socket",
                         {"auto", "copy", "sendfile", "splice", "zerocopy"}},
                        {"tcp.sndbuf", Kind::Bytes, "auto", "SO_SNDBUF", {}, 4 << 10, 1 << 30},
                        {"tcp.rcvbuf", Kind::Bytes, "auto", "SO_RCVBUF", {}, 4 << 10, 1 << 30},
                        {"tcp.congestion", Kind::Text, "auto", "congestion control, such as cubic"},
                        {"tcp.tos",
                         Kind::Count,
                         "auto",
                         "traffic class, which is 4 times the DSCP",
                         {},
                         0,
                         255},
                        {"tcp.staging",
                         Kind::Bytes,
                         "auto",
                         "the size of the buffer from which received data is added",
                         {},
                         4 << 10,
                         16 << 20},
                        {"tcp.family",
                         Kind::Choice,
                         "ipv4",
                         "which loopback a local run uses",
                         {"ipv4", "ipv6"}},
                        streams_option("tcp")},
            .auto_chunk = 1 << 20,
            // A receiver copies and then adds, which is twice the work of a sender that splices.
            .auto_streams = 2};
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    if (const auto tos = settings.options.number("tcp.tos"); tos.value_or(0) % 4 != 0) {
      throw Unavailable(fmt::format(
          "the two lowest bits of tcp.tos are for ECN, which TCP sets itself; for DSCP {}, use {}",
          tos.value_or(0) % 64, tos.value_or(0) % 64 * 4));
    }
    const net::Address address = local_address(settings, 0);
    const FileDescriptor socket = make_tuned_socket(address.family(), settings);
    Waiter unused(false);
    const std::string& method = settings.options.text("tcp.send");
    SocketWriter writer(socket, unused);
    make_sender(method, writer, allocate_outbox(method, kGranule).get());
    try {
      net::listen_at(socket, address);
    } catch (const Error& error) {
      throw Unavailable(fmt::format("{}; check that the interface is up", error.what()));
    }
    return {};
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<TcpEndpoint>(settings);
  }
};

}  // namespace

const Transport& transport() {
  static const TcpTransport instance;
  return instance;
}

Traits traits() {
  return {.cooperative = true,
          .can_tunnel = true,
          .keeps_to_interface = true,
          .link_bytes = link_bytes,
          .varying_facts = {"tcp.sndbuf", "tcp.rcvbuf"},
          .window_options = {"tcp.sndbuf", "tcp.rcvbuf"},
          // The smallest send buffer that the options allow is twice this.
          .duplex_bytes = 4 << 10,
          .lands_at_destination = true};
}

}  // namespace psbench::transport::tcp
