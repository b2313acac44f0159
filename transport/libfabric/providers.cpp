#include "psbench/transport/libfabric/providers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rdma/fi_domain.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <set>

#include "psbench/transport/net/socket.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::transport::libfabric {
namespace {

// The providers that `auto` tries, in order.
constexpr std::array kAutoProviders{"efa", "cxi", "opx", "verbs", "shm", "tcp"};
const std::set<std::string> kSocketProviders{"tcp", "net", "sockets", "udp"};
const std::set<std::string> kSharedMemoryProviders{"shm", "sm2"};

Info hints_for(const Settings& settings, bool for_gpu) {
  Info hints(fi_allocinfo());
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG | FI_TAGGED | FI_SEND | FI_RECV | (for_gpu ? FI_HMEM : 0);
  if (settings.options.text("libfabric.mode") == "write") {
    hints->caps |= FI_RMA | FI_WRITE | FI_REMOTE_WRITE;
    hints->domain_attr->cq_data_size = sizeof(std::uint32_t);
    hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
  }
  if (!settings.one_host) hints->caps |= FI_REMOTE_COMM;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                FI_MR_ENDPOINT | (for_gpu ? FI_MR_HMEM : 0);
  return hints;
}

// Values that the user has set are kept. Providers read these variables once, as they start.
void set_default_variables(const Settings& settings) {
  // By default, EFA silently moves traffic within a host to shared memory.
  ::setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0);
  // An endpoint has one peer. Sized for many, an rxm endpoint takes 85 MB over tcp, and asks for a
  // larger completion queue than some NICs support.
  ::setenv("FI_UNIVERSE_SIZE", "8", 0);
  ::setenv("FI_OFI_RXM_USE_SRX", "0", 0);
  if (settings.options.text("libfabric.mode") == "write")
    ::setenv("FI_CXI_ENABLE_WRITEDATA", "1", 0);
}

std::vector<Offer> all_offers(const Settings& settings, bool for_gpu) {
  set_default_variables(settings);
  fi_info* first = nullptr;
  const int status = fi_getinfo(
      std::min<std::uint32_t>(fi_version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)),
      nullptr, nullptr, 0, hints_for(settings, for_gpu).get(), &first);
  if (status != -FI_ENODATA) check(status, "fi_getinfo");
  const std::shared_ptr<fi_info> list = Info(first);
  std::vector<Offer> offers;
  for (fi_info* info = first; info != nullptr; info = info->next) offers.push_back({{list, info}});
  return offers;
}

// Returns the offer's IP address, or nothing if it uses another address format.
std::string address_of(const Offer& offer) {
  const fi_info& info = *offer.info;
  const bool is_ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                     info.addr_format == FI_SOCKADDR_IN6;
  if (!is_ip || info.src_addr == nullptr) return "";
  return net::Address::unpack({static_cast<const char*>(info.src_addr), info.src_addrlen}).host();
}

// EFA names its domain after the device, with a suffix.
std::optional<SysfsPort> rdma_port_of(const Offer& offer) {
  const fi_info& info = *offer.info;
  if (kSocketProviders.contains(offer.core())) return std::nullopt;
  const std::string domain = info.domain_attr->name;
  for (const SysfsPort& port : active_rdma_ports()) {
    const std::string device = port.device().filename();
    if (domain == device || domain.starts_with(device + "-")) return port;
  }
  return std::nullopt;
}

bool suits(const Offer& offer, const Settings& settings) {
  if (kSharedMemoryProviders.contains(offer.core())) return settings.one_host;
  if (kSocketProviders.contains(offer.core())) return address_of(offer) == settings.host;
  if (address_of(offer).starts_with("fe80:")) return false;
  const std::string& listed = settings.options.text("libfabric.device");
  if (listed != "auto") return lists_port(listed, offer.nic().name);
  const auto port = rdma_port_of(offer);
  // EFA has no network interface, so --interface cannot select it.
  return !settings.interface_chosen || !port || offer.core() == "efa" ||
         port->carries(settings.interface);
}

// The first offer for each NIC is the one that libfabric prefers.
std::vector<Offer> one_for_each_nic(const std::vector<Offer>& offers, bool best_ports_only) {
  std::vector<SysfsPort> best;
  for (const Offer& offer : offers) {
    if (const auto port = rdma_port_of(offer)) best.push_back(*port);
  }
  if (best_ports_only) keep_best_ports(best);
  std::set<std::string> seen;
  std::vector<Offer> kept;
  for (const Offer& offer : offers) {
    const std::string nic = offer.nic().name;
    const auto is_it = [&](const SysfsPort& port) { return port.name() == nic; };
    if (offer.provider() == offers.front().provider() &&
        (best.empty() || std::any_of(best.begin(), best.end(), is_it)) && seen.insert(nic).second)
      kept.push_back(offer);
  }
  return kept;
}

}  // namespace

bool Offer::takes_small_queues() const { return nic().name.empty() || core() == "verbs"; }

bool Offer::target_copies_writes() const { return kSharedMemoryProviders.contains(core()); }

Device Offer::nic() const {
  if (const auto port = rdma_port_of(*this)) return {port->name(), port->pci_address()};
  if (kSocketProviders.contains(core()) || kSharedMemoryProviders.contains(core())) return {};
  const fid_nic* card = info->nic;
  if (card == nullptr || card->bus_attr == nullptr || card->bus_attr->bus_type != FI_BUS_PCI)
    return {info->domain_attr->name};
  const fi_pci_attr& pci = card->bus_attr->attr.pci;
  if (pci.domain_id == 0 && pci.bus_id == 0 && pci.device_id == 0) return {info->domain_attr->name};
  return {info->domain_attr->name, fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id,
                                               pci.bus_id, pci.device_id, pci.function_id)};
}

// These were measured with libfabric 1.17, except EFA's, which follows from its packet pool sizes.
std::uint64_t endpoint_bytes(const std::string& provider, bool one_host, bool has_rdma) {
  if (provider == "efa" || (provider == "auto" && has_rdma)) return 100'000'000;
  const bool in_memory = provider == "auto" ? one_host : kSharedMemoryProviders.contains(provider);
  return in_memory ? 8'000'000 : 33'000'000;
}

std::vector<Offer> find_offers(const Settings& settings, bool for_gpu) {
  const std::string& wanted = settings.options.text("libfabric.provider");
  const bool names_nics = settings.options.text("libfabric.device") != "auto";
  const std::vector<Offer> all = all_offers(settings, for_gpu);
  for (const std::string& name :
       wanted == "auto" ? std::vector<std::string>(kAutoProviders.begin(), kAutoProviders.end())
                        : std::vector{wanted}) {
    std::vector<Offer> fitting;
    std::copy_if(all.begin(), all.end(), std::back_inserter(fitting), [&](const Offer& offer) {
      return (offer.core() == name || offer.provider() == name) && suits(offer, settings) &&
             !(names_nics && offer.nic().name.empty());
    });
    if (!fitting.empty() && name == "cxi" && settings.options.text("libfabric.mode") == "write" &&
        fi_version() < FI_VERSION(2, 5)) {
      throw Unavailable(
          "before libfabric 2.5, cxi's writes carry no completion data; use libfabric.mode=send");
    }
    if (!fitting.empty()) return one_for_each_nic(fitting, !names_nics);
  }
  std::set<std::string> others;
  for (const Offer& offer : all) others.insert(offer.provider());
  throw Unavailable(fmt::format(
      "{} has no reliable datagram endpoint that fits{}; check libfabric.provider, "
      "libfabric.device, --interface and FI_PROVIDER against `fi_info`, which here offers {}",
      wanted == "auto" ? "libfabric" : "the provider " + wanted, for_gpu ? " GPU memory" : "",
      others.empty() ? "none" : fmt::format("{}", fmt::join(others, ", "))));
}

}  // namespace psbench::transport::libfabric
