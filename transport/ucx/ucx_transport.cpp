#include <fmt/format.h>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/ucx/ucx_link.h"
#include "psbench/transport/ucx/worker.h"

namespace psbench::transport::ucx {
namespace {

class UcxEndpoint final : public Endpoint {
 public:
  explicit UcxEndpoint(const Settings& settings)
      : settings_(settings),
        context_(settings),
        dialer_(net::Address::resolve(settings.host, settings.port), settings.token) {}

  std::unique_ptr<Region> allocate(std::uint64_t bytes, RegionUse use) override {
    if (settings_.gpu != nullptr)
      return std::make_unique<MappedRegion>(context_, settings_.gpu->allocate(bytes));
    const bool one_sided = context_.mode() == Mode::Rma || context_.mode() == Mode::Mapped;
    if (use.outbox && one_sided) return std::make_unique<MappedRegion>(context_, bytes);
    return std::make_unique<MappedRegion>(context_, std::make_unique<PrivateRegion>(bytes));
  }

  std::unique_ptr<Link> make_link(const LinkSpec& spec) override {
    return ucx::make_link(spec, *this, context_, settings_, dialer_);
  }

 private:
  Settings settings_;
  Context context_;
  net::Dialer dialer_;
};

class UcxTransport final : public Transport {
 public:
  [[nodiscard]] Description describe() const override {
    using Kind = OptionSpec::Kind;
    return {
        .name = "ucx",
        .summary = "UCX, over the lanes that it chooses",
        .options =
            {{"ucx.mode", Kind::Choice, "am", "how payloads move", {"am", "tag", "rma", "mapped"}},
             {"ucx.tls", Kind::Text, "auto", "lanes, as in UCX_TLS"},
             {"ucx.devices", Kind::Text, "auto", "devices, as in UCX_NET_DEVICES"},
             {"ucx.depth", Kind::Count, "auto", "pieces in flight", {}, 1, 1024},
             {"ucx.slot",
              Kind::Bytes,
              "auto",
              "the largest piece that goes into the ring",
              {},
              64,
              1 << 30},
             streams_option("ucx")},
        .auto_chunk = 4 << 20,
        .memory = MemorySupport::Both,
        .auto_streams = 2};
  }

  [[nodiscard]] Probe probe(const Settings& settings) const override {
    try {
      const Context context(settings);
      const Worker worker(context);
      return {.facts = context.facts()};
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

}  // namespace
}  // namespace psbench::transport::ucx

PSBENCH_TRANSPORT_MODULE(psbench::transport::ucx::UcxTransport)
