#include "psbench/transport/rdma_ports.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <netpacket/packet.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "psbench/base/text.h"
#include "psbench/transport/error.h"
#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/owned.h"

namespace psbench::transport {
namespace {

namespace fs = std::filesystem;

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// A RoCE GID is an IP address of its interface, and an iWARP GID begins with the MAC address.
bool is_address_in(const in6_addr& gid, const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    return IN6_IS_ADDR_V4MAPPED(&gid) &&
           gid.s6_addr32[3] == reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr;
  }
  if (address.sa_family == AF_INET6)
    return IN6_ARE_ADDR_EQUAL(&gid, &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
  constexpr std::size_t kMacBytes = 6;
  return address.sa_family == AF_PACKET &&
         std::memcmp(&gid, reinterpret_cast<const sockaddr_ll&>(address).sll_addr, kMacBytes) == 0;
}

bool is_software(const fs::path& device) {
  std::error_code absent;
  std::string description;
  std::getline(std::ifstream(device / "node_desc"), description);
  // Soft-RoCE alone has a `parent` file.
  return fs::exists(device / "parent", absent) || description.starts_with("Software iWARP");
}

}  // namespace

bool is_own_gid(const void* bytes, const std::string& interface) {
  in6_addr gid{};
  std::memcpy(&gid, bytes, sizeof gid);
  ifaddrs* first = nullptr;
  check_errno(::getifaddrs(&first), "getifaddrs");
  const Owned<ifaddrs, ::freeifaddrs> owner(first);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr &&
        (interface.empty() || net::interface_of_label(entry->ifa_name) == interface) &&
        is_address_in(gid, *entry->ifa_addr))
      return true;
  }
  return false;
}

int leading_number(const fs::path& file) {
  int number = 0;
  std::ifstream(file) >> number;
  return number;
}

bool is_software_rdma(const std::string& device) {
  return is_software("/sys/class/infiniband/" + device);
}

std::string driver_behind(const fs::path& folder) {
  std::error_code absent;
  return fs::read_symlink(folder / "device/driver", absent).filename();
}

double stated_gbit_per_s(const fs::path& interface) {
  double mbit = 0;
  std::ifstream(interface / "speed") >> mbit;
  // An unknown rate is -1, which older kernels print without its sign.
  return mbit > 0 && mbit < UINT32_MAX ? mbit / 1000 : 0;
}

std::vector<fs::path> interfaces_beside(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder / "device/net", absent), fs::directory_iterator()};
}

std::string pci_address_behind(const fs::path& folder) {
  std::error_code absent;
  // A virtio device or a subfunction is a child of the card.
  for (fs::path device = fs::canonical(folder / "device", absent); device.has_relative_path();
       device = device.parent_path()) {
    if (fs::read_symlink(device / "subsystem", absent).filename() == "pci")
      return device.filename();
  }
  return "";
}

bool lists_port(const std::string& list, const std::string& port) {
  const std::vector<std::string> names = split_trimmed(list, ',');
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return name == "auto" || name == port || port.starts_with(name + ":");
  });
}

std::string SysfsPort::name() const {
  return device().filename().string() + ":" + folder.filename().string();
}

std::string SysfsPort::pci_address() const {
  return is_software(device()) ? "" : pci_address_behind(device());
}

bool SysfsPort::is_active() const {
  constexpr int kActive = 4;
  return leading_number(folder / "state") == kActive;
}

std::optional<fs::path> SysfsPort::ethernet_interface() const {
  const std::vector<fs::path> interfaces = interfaces_beside(device());
  if (interfaces.size() != 1 || first_word(folder / "link_layer") != "Ethernet")
    return std::nullopt;
  return interfaces.front();
}

double SysfsPort::gbit_per_s() const {
  double rate = 0;
  std::ifstream(folder / "rate") >> rate;
  const std::string driver = driver_behind(device());
  // EFA says 100 whenever it does not know (amzn-drivers, efa_verbs.c), and most such ports are
  // faster.
  if (driver == "efa") return rate == 100 ? 200 : rate;
  // Before Linux 6.6, ib_get_eth_speed() turned every Ethernet rate above 40 into 100.
  const auto interface = ethernet_interface();
  const double stated = interface && !driver.starts_with("mlx") ? stated_gbit_per_s(*interface) : 0;
  return stated > 0 ? stated : rate;
}

bool SysfsPort::has_true_rate() const {
  const std::string driver = driver_behind(device());
  // EFA also rounds a rate that it knows down to one of InfiniBand's.
  if (is_software(device()) || driver == "efa") return false;
  if (driver.starts_with("mlx") || first_word(folder / "link_layer") != "Ethernet") return true;
  // Only the interface can confirm a rate of 100, and a container may hide it.
  const auto interface = ethernet_interface();
  return gbit_per_s() != 100 || (interface && stated_gbit_per_s(*interface) > 0);
}

std::string SysfsPort::fabric() const {
  constexpr std::size_t kPrefixLetters = std::string_view("fe80:0000:0000:0000").size();
  const std::string layer = first_word(folder / "link_layer");
  if (layer != "InfiniBand") return first_word(device() / "node_type") + " " + layer;
  return fmt::format("InfiniBand {}, managed by LID {}",
                     first_word(folder / "gids/0").substr(0, kPrefixLetters),
                     first_word(folder / "sm_lid"));
}

bool SysfsPort::can_be_opened() const {
  std::error_code absent;
  for (const fs::path& verbs : fs::directory_iterator("/sys/class/infiniband_verbs", absent)) {
    if (first_word(verbs / "ibdev") != device().filename()) continue;
    const fs::path file = "/dev/infiniband" / verbs.filename();
    return FileDescriptor(::open(file.c_str(), O_RDWR | O_CLOEXEC)).get() >= 0;
  }
  return false;
}

bool SysfsPort::carries(const std::string& interface) const {
  std::error_code absent;
  // The interface name in a GID entry may belong to another network namespace.
  for (const fs::path& entry : fs::directory_iterator(folder / "gid_attrs/ndevs", absent)) {
    if (in6_addr gid{};
        first_word(entry) == interface &&
        ::inet_pton(AF_INET6, first_word(folder / "gids" / entry.filename()).c_str(), &gid) == 1 &&
        is_own_gid(&gid, interface))
      return true;
  }
  const fs::path net = fs::path("/sys/class/net") / interface;
  // A bond or a VLAN is carried by the ports of its lower interfaces.
  for (const fs::path& entry : fs::directory_iterator(net, absent)) {
    const std::string lower = entry.filename();
    if (lower.starts_with("lower_") && carries(lower.substr(lower.find('_') + 1))) return true;
  }
  return fs::exists(net / "device/infiniband" / device().filename(), absent) &&
         folder.filename() == std::to_string(leading_number(net / "dev_port") + 1);
}

std::vector<fs::path> cxi_nics(const fs::path& root) {
  std::error_code absent;
  return {fs::directory_iterator(root / kCxiClass, absent), fs::directory_iterator()};
}

std::vector<SysfsPort> rdma_ports(const fs::path& root) {
  std::vector<SysfsPort> ports;
  std::error_code absent;
  for (const fs::path& device : fs::directory_iterator(root / "sys/class/infiniband", absent)) {
    for (const fs::path& port : fs::directory_iterator(device / "ports", absent))
      ports.push_back({port});
  }
  std::ranges::sort(ports, {}, &SysfsPort::folder);
  return ports;
}

std::vector<SysfsPort> active_rdma_ports() {
  std::vector<SysfsPort> ports = rdma_ports();
  std::erase_if(ports, [](const SysfsPort& port) { return !port.is_active(); });
  return ports;
}

void keep_best_ports(std::vector<SysfsPort>& ports) {
  const auto preference = [](const SysfsPort& port) {
    return std::pair(!port.pci_address().empty(), port.gbit_per_s());
  };
  std::pair<bool, double> best;
  for (const SysfsPort& port : ports) best = std::max(best, preference(port));
  std::erase_if(ports, [&](const SysfsPort& port) { return preference(port) < best; });
}

}  // namespace psbench::transport
