#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "psbench/transport/gpu/staging.h"
#include "psbench/transport/host_memory.h"
#include "psbench/transport/libfabric/libfabric_link.h"
#include "psbench/transport/libfabric/rdm_endpoint.h"
#include "psbench/transport/traits.h"

namespace psbench::transport::libfabric {
namespace {

// The provider is chosen without regard to the GPU, so that GPU memory never changes it.
Offer offer_for(Settings settings, const Description& description) {
  std::vector<Offer> offers = find_offers(settings, false);
  if (settings.gpu != nullptr) {
    OptionValues values = settings.options.values();
    values["libfabric.provider"] = offers.front().provider();
    settings.options = Options(description.options, values);
    offers = find_offers(settings, true);
  }
  const auto nearest = std::find_if(offers.begin(), offers.end(), [&](const Offer& offer) {
    return offer.nic().name == settings.device;
  });
  return nearest != offers.end() ? *nearest : offers.front();
}

class LibfabricEndpoint final : public Endpoint {
 public:
  LibfabricEndpoint(const Settings& settings, const Description& description)
      : settings_(settings),
        offer_(offer_for(settings, description)),
        dialer_(net::Address::resolve(settings.host, settings.port), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse /*use*/) override {
    if (settings_.gpu != nullptr) return settings_.gpu->allocate(bytes);
    return std::make_unique<PrivateRegion>(bytes);
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return libfabric::make_link(spec, *this, domain_for_link(), settings_, dialer_);
  }

  /// Opens an endpoint and registers memory, which is all that can be tested without a peer.
  Probe self_test() {
    const std::unique_ptr<Region> memory = allocate(256 << 10, {});
    RdmEndpoint endpoint(domain_for_link(), 16, settings_);
    endpoint.register_region(*memory, FI_RECV);
    return {.facts = endpoint.facts(), .dev_shm_bytes = offer_.dev_shm_bytes(settings_)};
  }

 private:
  // EFA and verbs lock the domain in every poll and send, so threads must not share one. A NIC has
  // few domains and registrations to give, so the links of one thread do.
  std::shared_ptr<Domain> domain_for_link() {
    if (offer_.nic().name.empty() || !shares_thread())
      return std::make_shared<Domain>(offer_, settings_.gpu);
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<Domain>& known = domains_[std::this_thread::get_id()];
    std::shared_ptr<Domain> domain = known.lock();
    if (!domain) known = domain = std::make_shared<Domain>(offer_, settings_.gpu);
    return domain;
  }

  Settings settings_;
  Offer offer_;
  net::Dialer dialer_;
  std::mutex mutex_;
  std::map<std::thread::id, std::weak_ptr<Domain>> domains_;
};

class LibfabricTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {
        .name = "libfabric",
        .summary = "libfabric's reliable datagrams, as on EFA and Slingshot",
        .options =
            {{"libfabric.provider", Kind::Text, "auto", "efa, cxi, verbs, shm, tcp, ..."},
             {"libfabric.mode", Kind::Choice, "send", "how data is sent", {"send", "write"}},
             {"libfabric.device", Kind::Text, "auto", "a NIC, or a list for tasks to share"},
             {"libfabric.depth", Kind::Count, "auto", "the send window, in messages", {}, 1, 1024},
             {"libfabric.slot",
              Kind::Bytes,
              "auto",
              "the size of a slot in the receive ring",
              {},
              64,
              1 << 30},
             {"libfabric.gpu",
              Kind::Choice,
              "auto",
              "direct GPU access, or staging in host memory",
              {"auto", "direct", "staging"}},
             streams_option("libfabric")},
        .auto_chunk = 1 << 20,
        .memory = MemorySupport::Both,
        .auto_streams = 2};
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    try {
      Settings tried = settings;
      if (settings.options.text("libfabric.gpu") != "direct") tried.gpu = nullptr;
      Probe found = LibfabricEndpoint(tried, describe()).self_test();
      for (const Offer& offer : find_offers(settings, false)) {
        if (!offer.nic().name.empty()) found.devices.push_back(offer.nic());
      }
      return found;
    } catch (const Error& error) {
      throw Unavailable(error.what());
    }
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    const std::string& path = settings.options.text("libfabric.gpu");
    if (settings.gpu != nullptr && path != "direct" &&
        (path == "staging" || !reaches_gpu(settings)))
      return open_staged(*this, settings);
    return std::make_unique<LibfabricEndpoint>(settings, describe());
  }

 private:
  [[nodiscard]] bool reaches_gpu(const Settings& settings) const {
    try {
      LibfabricEndpoint(settings, describe()).self_test();
      return true;
    } catch (const Error&) {
      return false;
    }
  }
};

std::uint64_t link_bytes(const LinkLoad& load) {
  const auto [slot, depth] = slots_for(load.max_payload, load.options);
  return endpoint_bytes(load.options.text("libfabric.provider"), load.one_host, load.has_rdma) +
         (load.borrows() ? std::min(depth * slot, load.incoming_extent) : 0);
}

void describe_traits(Traits& traits) {
  traits.cooperative = true;
  traits.lands_at_destination = true;
  traits.keeps_to_interface = true;
  traits.link_bytes = link_bytes;
  traits.link_descriptors = 16;
  traits.variable_prefix = kVariablePrefix;
  traits.route_fact = "libfabric.provider";
  traits.link_rate_fact = "libfabric.link_gbit_per_s";
  traits.port_facts = {"libfabric.device"};
  traits.window_options = {"libfabric.depth", "libfabric.slot"};
  traits.nic_option = "libfabric.device";
  traits.nic_preference = 2;
}

}  // namespace
}  // namespace psbench::transport::libfabric

PSBENCH_TRANSPORT_MODULE(psbench::transport::libfabric::LibfabricTransport)
PSBENCH_TRANSPORT_TRAITS(psbench::transport::libfabric::describe_traits)
