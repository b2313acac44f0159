#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "psbench/transport/credit/credit_link.h"
#include "psbench/transport/gpu/staging.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/traits.h"
#include "psbench/transport/verbs/queues.h"
#include "psbench/transport/verbs/verbs_link.h"

namespace psbench::transport::verbs {
namespace {

Port port_for(const Settings& settings) {
  std::vector<Port> ports = choose_ports(find_ports(), settings.options);
  const auto nearest = std::find_if(
      ports.begin(), ports.end(), [&](const Port& port) { return port.name() == settings.device; });
  return nearest != ports.end() ? *nearest : ports.front();
}

class VerbsEndpoint final : public Endpoint {
 public:
  explicit VerbsEndpoint(const Settings& settings)
      : settings_(settings),
        nic_(port_for(settings), settings),
        dialer_(net::Address::resolve(settings.host, settings.port), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    Gpu* gpu = settings_.gpu;
    std::unique_ptr<Region> memory =
        gpu != nullptr ? gpu->allocate(bytes) : std::make_unique<PrivateRegion>(bytes);
    MemoryRegistration registration =
        gpu != nullptr ? nic_.register_gpu_memory(*gpu, memory->bytes(), access_for(use))
                       : nic_.register_memory(memory->bytes(), access_for(use));
    return std::make_unique<RegisteredRegion>(std::move(memory), std::move(registration));
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return verbs::make_link(spec, *this, nic_, settings_, dialer_);
  }

  bool reaches_gpu() {
    try {
      return allocate(4096, {.outbox = true, .inbox = true}) != nullptr;
    } catch (const Error&) {
      return false;
    }
  }

  [[nodiscard]] const Nic& nic() const { return nic_; }

 private:
  [[nodiscard]] unsigned access_for(RegionUse use) const {
    const std::string& mode = settings_.options.text("verbs.mode");
    // iWARP delivers the response to a read as a remote write.
    const bool written = mode == "write" || (mode == "read" && nic_.port().fabric == Fabric::Iwarp);
    unsigned access = 0;
    if (use.inbox && written) access |= IBV_ACCESS_REMOTE_WRITE;
    if (use.outbox && mode == "read") access |= IBV_ACCESS_REMOTE_READ;
    if (settings_.options.text("verbs.ordering") == "relaxed")
      access |= IBV_ACCESS_RELAXED_ORDERING;
    return access;
  }

  Settings settings_;
  Nic nic_;
  net::Dialer dialer_;
};

class VerbsTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {
        .name = "verbs",
        .summary = "RDMA over InfiniBand, RoCE or iWARP",
        .options =
            {{"verbs.mode", Kind::Choice, "write", "the RDMA operation", {"write", "read", "send"}},
             {"verbs.device", Kind::Text, "auto", "a NIC, or a list for tasks to share"},
             {"verbs.port", Kind::Count, "auto", "the device's port", {}, 1, 255},
             {"verbs.gid", Kind::Count, "auto", "index in the port's GID table", {}, 0, 255},
             {"verbs.pkey",
              Kind::Count,
              "auto",
              "index in the port's partition table",
              {},
              0,
              65535},
             {"verbs.address", Kind::Text, "auto", "the port's IP address"},
             {"verbs.connect",
              Kind::Choice,
              "auto",
              "whether to connect by LID or GID, or through rdma_cm",
              {"auto", "direct", "cm"}},
             {"verbs.depth", Kind::Count, "auto", "the send window, in messages", {}, 1, 1024},
             {"verbs.slot",
              Kind::Bytes,
              "auto",
              "the size of a slot in the receive ring",
              {},
              64,
              1 << 30},
             {"verbs.ordering", Kind::Choice, "relaxed", "PCIe ordering", {"relaxed", "strict"}},
             {"verbs.gpu",
              Kind::Choice,
              "auto",
              "GPUDirect RDMA, or staging in host memory",
              {"auto", "direct", "staging"}},
             {"verbs.tos", Kind::Count, "0", "traffic class, for lossless RoCE", {}, 0, 255},
             {"verbs.mtu",
              Kind::Choice,
              "auto",
              "the path MTU, in bytes",
              {"auto", "256", "512", "1024", "2048", "4096"}},
             {"verbs.timeout",
              Kind::Count,
              "16",
              "the retransmission timeout, as N in 4.096 us * 2^N",
              {},
              1,
              31},
             {"verbs.sl", Kind::Count, "0", "service level", {}, 0, 15},
             streams_option("verbs")},
        .auto_chunk = 512 << 10,
        .memory = MemorySupport::Both};
  }

  [[nodiscard]] Probe probe(const Settings& given) const override {
    const Settings settings = with_port_of_interface(given);
    Probe found;
    for (const Port& port : choose_ports(find_ports(), settings.options)) {
      found.devices.push_back({port.name(), port.pci_address});
    }
    try {
      Settings tried = settings;
      if (settings.options.text("verbs.gpu") != "direct") tried.gpu = nullptr;
      VerbsEndpoint endpoint(tried);
      const auto memory = endpoint.allocate(256 << 10, {.inbox = true});
      const Queues queues(endpoint.nic(), {.sends = 16, .receives = 16}, nullptr);
      found.facts = endpoint.nic().facts();
    } catch (const Error& error) {
      throw Unavailable(error.what());
    }
    return found;
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& given) const override {
    const Settings settings = with_port_of_interface(given);
    if (settings.gpu == nullptr) return std::make_unique<VerbsEndpoint>(settings);
    const std::string& path = settings.options.text("verbs.gpu");
    if (path == "staging") return open_staged(*this, settings);
    // By default, mlx5 has the CPU copy small payloads into place, which fails for GPU memory.
    ::setenv("MLX5_SCATTER_TO_CQE", "0", 1);
    auto direct = std::make_unique<VerbsEndpoint>(settings);
    if (path == "direct" || direct->reaches_gpu()) return direct;
    return open_staged(*this, settings);
  }

 private:
  [[nodiscard]] Settings with_port_of_interface(Settings settings) const {
    OptionValues values = settings.options.values();
    if (!settings.interface_chosen || values["verbs.device"] != "auto") return settings;
    for (const SysfsPort& port : active_rdma_ports()) {
      if (!port.carries(settings.interface)) continue;
      values["verbs.device"] = port.device().filename();
      values["verbs.port"] = port.folder.filename();
      settings.options = Options(describe().options, values);
      return settings;
    }
    throw Unavailable(fmt::format(
        "no active RDMA port is under {}; choose another --interface, or set verbs.device",
        settings.interface));
  }
};

// The ring is registered, so all of its pages are resident.
std::uint64_t link_bytes(const LinkLoad& load) {
  constexpr std::uint64_t kQueues = 256 << 10;
  const auto [slot, depth] = CreditLink::slot_and_depth(
      load.max_payload, load.options.number("verbs.slot"), load.options.number("verbs.depth"));
  if (load.incoming_extent > 0 && load.options.text("verbs.mode") == "send")
    return kQueues + 2 * depth * slot;
  return kQueues + (load.borrows() ? depth * slot : 0);
}

void describe_traits(Traits& traits) {
  traits.cooperative = true;
  traits.lands_at_destination = true;
  traits.keeps_to_interface = true;
  traits.link_bytes = link_bytes;
  traits.link_rate_fact = "verbs.link_gbit_per_s";
  traits.port_facts = {"verbs.device", "verbs.port"};
  traits.window_options = {"verbs.depth", "verbs.slot"};
  traits.nic_option = "verbs.device";
  traits.nic_preference = 3;
  traits.auto_chunk_on_gpu = kPieceOnGpu;
}

}  // namespace
}  // namespace psbench::transport::verbs

PSBENCH_TRANSPORT_MODULE(psbench::transport::verbs::VerbsTransport)
PSBENCH_TRANSPORT_TRAITS(psbench::transport::verbs::describe_traits)
