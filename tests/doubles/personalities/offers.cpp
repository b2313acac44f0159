// What fi_getinfo() offers for the NICs in sysfs.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <utility>
#include <vector>

#include "personality.h"

// The linker's --wrap gives these their names.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" int __real_fi_getinfo(std::uint32_t version, const char* node, const char* service,
                                 std::uint64_t flags, const fi_info* hints, fi_info** found);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

namespace personality {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t kHeaders = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries{fs::directory_iterator(folder, absent), fs::directory_iterator()};
  std::ranges::sort(entries);
  return entries;
}

struct Nic {
  fid_nic handle{};
  fi_bus_attr bus{.bus_type = FI_BUS_PCI};
  fi_link_attr link{.state = FI_LINK_UP};
};

// The description lives as long as the process, so every copy of an offer shares it.
fid_nic* describe_nic(const fs::path& folder, std::uint64_t mbit) {
  static fi_ops shared{.size = sizeof(fi_ops),
                       .close = [](fid*) { return 0; },
                       .control =
                           [](fid* nic, int /*command*/, void* copy) {
                             *static_cast<fid**>(copy) = nic;
                             return 0;
                           }};
  static std::deque<Nic> all;
  Nic& nic = all.emplace_back();
  const std::string address = fs::canonical(folder / "device").filename();
  const auto field = [&](std::size_t at) { return std::stoul(address.substr(at), nullptr, 16); };
  nic.bus.attr.pci = {static_cast<std::uint16_t>(field(0)), static_cast<std::uint8_t>(field(5)),
                      static_cast<std::uint8_t>(field(8)), static_cast<std::uint8_t>(field(11))};
  nic.link.speed = mbit * 1'000'000;
  nic.handle = {.fid = {.ops = &shared}, .bus_attr = &nic.bus, .link_attr = &nic.link};
  return &nic.handle;
}

Info offer_of(const char* provider, const std::string& domain, int mr_mode) {
  Info offer(fi_dupinfo(library.carrier.get()));
  std::free(std::exchange(offer->fabric_attr->prov_name, ::strdup(provider)));
  std::free(std::exchange(offer->domain_attr->name, ::strdup(domain.c_str())));
  offer->fabric_attr->prov_version = kEmulated;
  offer->domain_attr->mr_mode = mr_mode | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  offer->tx_attr->size = offer->rx_attr->size = 1024;
  if (offer->nic != nullptr) fi_close(&std::exchange(offer->nic, nullptr)->fid);
  return offer;
}

// cxi offers each NIC that has a network interface, at that interface's rate (cxip_if.c,
// cxip_nic.c). Its regions belong to an endpoint and are addressed by offset (cxip_info.c).
std::vector<Info> cxi_offers() {
  std::vector<Info> offers;
  for (const fs::path& nic : entries_of("/sys/class/cxi")) {
    for (const fs::path& interface : entries_of(nic / "device/net")) {
      std::uint64_t mbit = 0;
      std::ifstream(interface / "speed") >> mbit;
      fi_info& offer = *offers.emplace_back(offer_of("cxi", nic.filename(), FI_MR_ENDPOINT));
      offer.addr_format = FI_ADDR_CXI;
      offer.tx_attr->inject_size = 192;
      offer.nic = describe_nic(nic, mbit);
    }
  }
  return offers;
}

// EFA adds a suffix to the device's name (efa_prov_info.c). Older drivers report 100 Gbit/s for
// every device (the driver's efa_verbs.c).
std::vector<Info> efa_offers() {
  std::vector<Info> offers;
  for (const fs::path& nic : entries_of("/sys/class/infiniband")) {
    fi_info& offer = *offers.emplace_back(
        offer_of("efa", nic.filename().string() + "-rdm", FI_MR_LOCAL | FI_MR_VIRT_ADDR));
    offer.addr_format = FI_ADDR_EFA;
    offer.nic = describe_nic(nic, 100'000);
  }
  return offers;
}

// FI_VERBS_IFACE filters the connected endpoints, on which rxm runs, and leaves every device's
// datagram endpoints, on which rxd runs (verbs_info.c).
std::vector<Info> verbs_offers() {
  constexpr int kMode = FI_MR_LOCAL | FI_MR_VIRT_ADDR;
  const std::vector<fs::path> nics = entries_of("/sys/class/infiniband");
  std::vector<Info> offers;
  for (const fs::path& nic : nics) {
    for (const fs::path& interface : entries_of(nic / "device/net")) {
      if (interface.filename().string().starts_with(variable("FI_VERBS_IFACE")))
        offers.push_back(offer_of("verbs;ofi_rxm", nic.filename(), kMode));
    }
  }
  for (const fs::path& nic : nics)
    offers.push_back(offer_of("verbs;ofi_rxd", nic.filename().string() + "-dgram", kMode));
  return offers;
}

// The library reads FI_UNIVERSE_SIZE once, as it starts (common.c). The carrier is told that it has
// few peers whatever psbench chose, because it would otherwise take 85 MB for an endpoint.
void start_library() {
  const std::string chosen = variable("FI_UNIVERSE_SIZE");
  library.universe = chosen.empty() ? 1024 : std::stoul(chosen);
  ::setenv("FI_UNIVERSE_SIZE", "8", 1);
  fi_info* found = nullptr;
  __real_fi_getinfo(kHeaders, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &found);
  fi_freeinfo(found);
  if (chosen.empty()) ::unsetenv("FI_UNIVERSE_SIZE");
  if (!chosen.empty()) ::setenv("FI_UNIVERSE_SIZE", chosen.c_str(), 1);
}

// Within one host, the carrier keeps to the loopback interface.
Info find_carrier(const fi_info& hints) {
  const Info wanted(fi_dupinfo(&hints));
  wanted->fabric_attr->prov_name = ::strdup("tcp;ofi_rxm");
  wanted->addr_format = FI_SOCKADDR_IN;
  wanted->domain_attr->mr_mode = 0;
  const bool one_host = (hints.caps & FI_REMOTE_COMM) == 0;
  fi_info* found = nullptr;
  __real_fi_getinfo(kHeaders, one_host ? "127.0.0.1" : nullptr, nullptr, one_host ? FI_SOURCE : 0,
                    wanted.get(), &found);
  return Info(found);
}

void put_offers_first(const fi_info& hints, fi_info** list) {
  if (!library.carrier) library.carrier = find_carrier(hints);
  if (!library.carrier) return;
  std::vector<Info> offers = plays("cxi")   ? cxi_offers()
                             : plays("efa") ? efa_offers()
                                            : verbs_offers();
  for (; !offers.empty(); offers.pop_back()) {
    // A provider is left out if the caller cannot keep its rules for registration (util_attr.c).
    if ((offers.back()->domain_attr->mr_mode & ~hints.domain_attr->mr_mode) != 0) continue;
    offers.back()->next = *list;
    *list = offers.back().release();
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" std::uint32_t __wrap_fi_version() { return library_version(); }

extern "C" int __wrap_fi_getinfo(std::uint32_t version, const char* node, const char* service,
                                 std::uint64_t flags, const fi_info* hints, fi_info** found) {
  // A library refuses an API that is newer than itself (fabric.c).
  if (version > library_version()) return -FI_ENOSYS;
  const std::scoped_lock lock(library.mutex);
  if (library.api == 0) start_library();
  library.api = version;
  record(fmt::format("api {}.{}", FI_MAJOR(version), FI_MINOR(version)));
  *found = nullptr;
  __real_fi_getinfo(kHeaders, node, service, flags, hints, found);
  if ((hints->caps & FI_HMEM) == 0) put_offers_first(*hints, found);
  return *found != nullptr ? 0 : -FI_ENODATA;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

}  // namespace personality
