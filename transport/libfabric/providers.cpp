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

namespace fs = std::filesystem;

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

bool may_choose_cxi(const Settings& settings) {
  const std::string& wanted = settings.options.text("libfabric.provider");
  return wanted == "cxi" || (wanted == "auto" && !cxi_nics().empty());
}

// Values that the user has set are kept. Providers read these variables once, as they start.
void set_default_variables(const Settings& settings) {
  // By default, EFA silently moves traffic within a host to shared memory.
  ::setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", 0);
  // An endpoint has one peer. Sized for many, an rxm endpoint takes 85 MB over tcp, and asks for a
  // larger completion queue than some NICs support. cxi sizes an event queue by this instead.
  if (!may_choose_cxi(settings)) ::setenv("FI_UNIVERSE_SIZE", "8", 0);
  ::setenv("FI_OFI_RXM_USE_SRX", "0", 0);
  if (settings.options.text("libfabric.mode") == "write")
    ::setenv("FI_CXI_ENABLE_WRITEDATA", "1", 0);
  // shm tests CMA by writing to the peer's PID, which in another namespace is a stranger's.
  if (!settings.reaches_peer_processes) ::setenv("FI_SHM_DISABLE_CMA", "1", 0);
}

// Below API 1.18, EFA leaves device RDMA off on its first two generations (efa_rdm_util.c). 1.18
// changed no struct, so older headers may ask for it, but they must not ask for more.
std::uint32_t api_version() {
  constexpr std::uint32_t kBuiltFor = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
  return std::min(fi_version(), std::max<std::uint32_t>(kBuiltFor, FI_VERSION(1, 18)));
}

void add_offers(const fi_info& hints, const char* source, std::vector<Offer>& offers) {
  fi_info* first = nullptr;
  const int status =
      fi_getinfo(api_version(), source, nullptr, source != nullptr ? FI_SOURCE : 0, &hints, &first);
  if (status != -FI_ENODATA) check(status, "fi_getinfo");
  const std::shared_ptr<fi_info> list = Info(first);
  for (fi_info* info = first; info != nullptr; info = info->next) offers.push_back({{list, info}});
}

std::vector<Offer> all_offers(const Settings& settings, bool for_gpu) {
  set_default_variables(settings);
  const Info hints = hints_for(settings, for_gpu);
  std::vector<Offer> offers;
  add_offers(*hints, nullptr, offers);
  // libfabric lists none of the loopback interface's further addresses by itself.
  if (!settings.one_host && settings.interface == "lo")
    add_offers(*hints, settings.host.c_str(), offers);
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

// Slingshot's hsn interfaces belong to their NICs by PCI address, whatever their numbers.
bool carries(const Offer& offer, const std::string& interface) {
  if (const auto port = rdma_port_of(offer)) return port->carries(interface);
  return offer.nic().pci_address == pci_address_behind(fs::path("/sys/class/net") / interface);
}

bool suits(const Offer& offer, const Settings& settings) {
  if (offer.uses_shared_memory()) return settings.one_host && settings.shares_dev_shm;
  if (kSocketProviders.contains(offer.core())) return address_of(offer) == settings.host;
  if (address_of(offer).starts_with("fe80:")) return false;
  const std::string& listed = settings.options.text("libfabric.device");
  if (listed != "auto") return lists_port(listed, offer.nic().name);
  // EFA has no network interface, so --interface cannot select it.
  return !settings.interface_chosen || offer.core() == "efa" ||
         (!rdma_port_of(offer) && offer.nic().pci_address.empty()) ||
         carries(offer, settings.interface);
}

// rxd does its reliability in software, over datagrams, and FI_VERBS_IFACE does not filter it. It
// says nothing of what the NIC can do, so only its full name chooses it on a NIC.
bool is_named(const Offer& offer, const std::string& name) {
  return offer.provider() == name || (offer.core() == name && offer.provider() != "verbs;ofi_rxd");
}

// The first offer's provider is the one that libfabric prefers, as is its first offer for each NIC.
std::vector<Offer> one_for_each_nic(std::vector<Offer> offers, bool best_ports_only) {
  const std::string provider = offers.front().provider();
  std::erase_if(offers, [&](const Offer& offer) { return offer.provider() != provider; });
  std::vector<SysfsPort> best;
  for (const Offer& offer : offers) {
    if (const auto port = rdma_port_of(offer)) best.push_back(*port);
  }
  if (best_ports_only) keep_best_ports(best);
  std::set<std::string> seen;
  std::erase_if(offers, [&](const Offer& offer) {
    const std::string nic = offer.nic().name;
    return !seen.insert(nic).second ||
           (!best.empty() && std::ranges::count(best, nic, &SysfsPort::name) == 0);
  });
  return offers;
}

// The provider wants a whole file's room for each CPU, or else it offers nothing (smr_init.c).
const char* why_shm_is_missing(const Settings& settings) {
  return settings.shares_dev_shm ? "libfabric does not offer it, as when /dev/shm has less than 16 "
                                   "MiB free for each CPU"
                                 : "the tasks do not share /dev/shm";
}

double reported_gbit_per_s(const fi_info& info) {
  if (info.nic == nullptr || info.nic->link_attr == nullptr) return 0;
  return static_cast<double>(info.nic->link_attr->speed) / 1e9;
}

}  // namespace

bool Offer::takes_small_queues() const { return nic().name.empty() || core() == "verbs"; }

bool Offer::uses_shared_memory() const { return kSharedMemoryProviders.contains(core()); }

double Offer::true_gbit_per_s() const {
  if (const auto port = rdma_port_of(*this)) return port->has_true_rate() ? port->gbit_per_s() : 0;
  return core() == "efa" ? 0 : reported_gbit_per_s(*info);
}

// Each takes a slot of cxi's control event queue, whose overflow is fatal. The queue has a slot for
// each member of the universe, in whole pages of 64, and a few are reserved (cxip_ctrl.c).
std::uint64_t Offer::most_unread_writes() const {
  const char* universe = std::getenv("FI_UNIVERSE_SIZE");
  if (core() != "cxi") return UINT64_MAX;
  const std::uint64_t slots = universe != nullptr ? parse_count(universe).value_or(0) : 1024;
  return std::max<std::uint64_t>(slots, 64) - 4;
}

// The file is sparse, so a full /dev/shm shows only as SIGBUS. Before 2.5, half of its 16 MiB is
// touched at once. The other half holds the copy buffers, which are used without CMA (smr_util.c).
std::uint64_t Offer::dev_shm_bytes(const Settings& settings) const {
  if (!uses_shared_memory()) return 0;
  constexpr std::uint64_t kHalf = 8 << 20;
  const bool has_cma = settings.reaches_peer_processes &&
                       std::getenv("FI_SHM_DISABLE_CMA") == nullptr &&
                       leading_number("/proc/sys/kernel/yama/ptrace_scope") == 0;
  return (fi_version() < FI_VERSION(2, 5) ? kHalf : kHalf / 4) + (has_cma ? 0 : kHalf);
}

std::string why_not_shared_memory(const Settings& settings, const Offer& chosen) {
  if (!settings.one_host || !kSocketProviders.contains(chosen.core()) ||
      settings.options.text("libfabric.provider") != "auto" ||
      std::getenv("FI_PROVIDER") != nullptr)
    return "";
  return fmt::format("libfabric's shm provider was passed over, since {}",
                     why_shm_is_missing(settings));
}

Device Offer::nic() const {
  if (const auto port = rdma_port_of(*this)) return {port->name(), port->pci_address()};
  if (kSocketProviders.contains(core()) || uses_shared_memory()) return {};
  Device device{.name = info->domain_attr->name, .gbit_per_s = true_gbit_per_s()};
  const fid_nic* card = info->nic;
  if (card == nullptr || card->bus_attr == nullptr || card->bus_attr->bus_type != FI_BUS_PCI)
    return device;
  const fi_pci_attr& pci = card->bus_attr->attr.pci;
  if (pci.domain_id == 0 && pci.bus_id == 0 && pci.device_id == 0) return device;
  device.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id,
                                   pci.device_id, pci.function_id);
  return device;
}

// These were measured with libfabric 1.17, except EFA's and cxi's, which follow from their sources.
std::uint64_t endpoint_bytes(const std::string& provider, bool one_host, bool has_rdma) {
  if (provider == "efa" || (provider == "auto" && has_rdma)) return 100'000'000;
  if (provider == "cxi") return 45'000'000;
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
      return is_named(offer, name) && suits(offer, settings) &&
             !(names_nics && offer.nic().name.empty());
    });
    if (!fitting.empty() && name == "cxi" && settings.options.text("libfabric.mode") == "write" &&
        fi_version() < FI_VERSION(2, 5)) {
      throw Unavailable(
          "before libfabric 2.5, cxi's writes carry no completion data; use libfabric.mode=send");
    }
    if (!fitting.empty()) return one_for_each_nic(fitting, !names_nics);
  }
  if (kSharedMemoryProviders.contains(wanted) && settings.one_host && !names_nics && !for_gpu) {
    throw Unavailable(fmt::format(
        "the provider {} cannot connect the tasks, since {}; use libfabric.provider=tcp", wanted,
        why_shm_is_missing(settings)));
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
