#include <fmt/format.h>

#include <map>
#include <mutex>
#include <thread>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/rdma_ports.h"
#include "psbench/transport/traits.h"
#include "psbench/transport/ucx/ucx_link.h"
#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {
namespace {

// A worker with RDMA lanes uses too much memory to have one per link. Without RDMA lanes, one per
// link is faster.
bool shares_workers(const Options& options, bool has_rdma) {
  const std::string& owner = options.text("ucx.workers");
  if (owner != "auto") return owner == "thread";
  return has_rdma && has_rdma_lanes(wanted_lanes(options.text("ucx.tls")));
}

class UcxEndpoint final : public Endpoint {
 public:
  explicit UcxEndpoint(const Settings& settings)
      : settings_(settings),
        context_(settings),
        dialer_(net::Address::resolve(settings.host, settings.port), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    if (settings_.gpu != nullptr)
      return std::make_unique<MappedRegion>(context_, settings_.gpu->allocate(bytes));
    const bool read = context_.mode() == Mode::Rma || context_.mode() == Mode::Mapped;
    if ((use.outbox && read) || (use.inbox && context_.mode() == Mode::Put))
      return std::make_unique<MappedRegion>(context_, bytes);
    return std::make_unique<MappedRegion>(context_, std::make_unique<PrivateRegion>(bytes));
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return ucx::make_link(spec, *this, context_, worker_for_link(), settings_, dialer_);
  }

 private:
  // A worker is shared only by links that share a thread, since only they are sure to stay on it.
  std::shared_ptr<Worker> worker_for_link() {
    if (!shares_thread() || !shares_workers(settings_.options, !active_rdma_ports().empty()))
      return std::make_shared<Worker>(context_);
    const std::scoped_lock lock(mutex_);
    std::weak_ptr<Worker>& known = workers_[std::this_thread::get_id()];
    std::shared_ptr<Worker> worker = known.lock();
    if (!worker) known = worker = std::make_shared<Worker>(context_);
    return worker;
  }

  Settings settings_;
  Context context_;
  net::Dialer dialer_;
  std::mutex mutex_;
  std::map<std::thread::id, std::weak_ptr<Worker>> workers_;
};

class UcxTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {
        .name = "ucx",
        .summary = "UCX, over the lanes that it chooses",
        .options = {{"ucx.mode",
                     Kind::Choice,
                     "am",
                     "how data is sent",
                     {"am", "tag", "rma", "put", "mapped"}},
                    {"ucx.tls", Kind::Text, "auto", "the UCX transports, as in UCX_TLS"},
                    {"ucx.devices", Kind::Text, "auto", "devices, as in UCX_NET_DEVICES"},
                    {"ucx.depth", Kind::Count, "auto", "the send window, in messages", {}, 1, 1024},
                    {"ucx.slot",
                     Kind::Bytes,
                     "auto",
                     "the size of a slot in the receive ring",
                     {},
                     64,
                     1 << 30},
                    {"ucx.workers",
                     Kind::Choice,
                     "auto",
                     "whether each link or each thread has its own UCX worker",
                     {"auto", "link", "thread"}},
                    streams_option("ucx")},
        .auto_chunk = 4 << 20,
        .memory = MemorySupport::Both,
        .auto_streams = 2};
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    try {
      const Context context(settings);
      const Worker worker(context);
      return {context.facts(), assignable_ports(settings)};
    } catch (const Unavailable&) {
      throw;
    } catch (const Error& error) {
      throw Unavailable(
          fmt::format("{}; check ucx.tls, ucx.devices and the UCX_ variables against `ucx_info -d`",
                      error.what()));
    }
  }

  [[nodiscard]] std::unique_ptr<Endpoint> open(const Settings& settings) const override {
    return std::make_unique<UcxEndpoint>(settings);
  }
};

// These sizes were measured with UCX 1.13.
std::uint64_t worker_bytes(const LinkLoad& load) {
  constexpr std::uint64_t kBare = 450'000;
  constexpr std::uint64_t kSharedMemoryQueues = 6'400'000;
  constexpr std::uint64_t kRdmaQueues = 34'000'000;
  const std::string lanes = wanted_lanes(load.options.text("ucx.tls"));
  return kBare + (has_shared_memory_lanes(lanes) ? kSharedMemoryQueues : 0) +
         (load.has_rdma && has_rdma_lanes(lanes) ? kRdmaQueues : 0);
}

std::uint64_t thread_bytes(const LinkLoad& load) {
  return shares_workers(load.options, load.has_rdma) ? worker_bytes(load) : 0;
}

std::uint64_t link_bytes(const LinkLoad& load) {
  const bool shares = has_shared_memory_lanes(wanted_lanes(load.options.text("ucx.tls")));
  const auto [slot, depth] = slot_and_depth_for(load.max_payload, load.options);
  const bool has_ring = load.borrows() && load.options.text("ucx.mode") != "mapped";
  const std::uint64_t ring = has_ring ? std::min(depth * slot, load.incoming_extent) : 0;
  // Within a host, a link fetches one piece at a time, and so touches only the ring's first page.
  const std::uint64_t incoming = shares && load.one_host && load.options.text("ucx.mode") != "put"
                                     ? std::min(ring, kHugePageBytes)
                                     : ring + std::min(load.incoming_extent, net::kUsualBuffered);
  return (shares_workers(load.options, load.has_rdma) ? 0 : worker_bytes(load)) + incoming;
}

void describe_traits(Traits& traits) {
  traits.cooperative = true;
  traits.lands_at_destination = true;
  traits.keeps_to_interface = true;
  traits.link_bytes = link_bytes;
  traits.variable_prefix = kVariablePrefix;
  traits.route_fact = "ucx.lanes";
  traits.window_options = {"ucx.depth", "ucx.slot"};
  traits.thread_bytes = thread_bytes;
  traits.thread_descriptors = 24;
  traits.nic_option = "ucx.devices";
  traits.nic_preference = 1;
}

}  // namespace
}  // namespace psbench::transport::ucx

PSBENCH_TRANSPORT_MODULE(psbench::transport::ucx::UcxTransport)
PSBENCH_TRANSPORT_TRAITS(psbench::transport::ucx::describe_traits)
