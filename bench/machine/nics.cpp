#include "psbench/bench/machine/nics.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>

#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/nic_counters.h"
#include "psbench/bench/machine/topology.h"
#include "psbench/transport/net/ethtool.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::bench {
namespace {

namespace fs = std::filesystem;
namespace fact = results::nic_fact;

// `folder` is an interface's or an RDMA device's.
results::Facts facts_of_card(const fs::path& folder) {
  const fs::path device = folder / "device";
  const std::string version = read_first_line(device / "driver/module/version");
  std::error_code absent;
  return {{fact::kPci, fs::canonical(device, absent).filename()},
          {"driver", boost::trim_copy(transport::driver_behind(folder) + " " + version)},
          {"pcie_width", read_first_line(device / "current_link_width")},
          {"pcie_speed", read_first_line(device / "current_link_speed")}};
}

// The last 64 bits of a GID, or of an IPoIB interface's hardware address, are the port's GUID.
std::string guid_in(std::string address) {
  constexpr std::size_t kDigits = 16;
  std::erase(address, ':');
  return address.size() < 2 * kDigits ? "" : "0x" + address.substr(address.size() - kDigits);
}

std::string link_rate_of(const fs::path& interface) {
  const double gbit = transport::stated_gbit_per_s(interface);
  return gbit > 0 ? fmt::format("{:g} Gbit/s", gbit) : "";
}

results::Facts facts_of_interface(const Interface& interface, const fs::path& root) {
  const fs::path all = root / "sys/class/net";
  const fs::path folder = all / interface.name;
  results::Facts facts;
  if (const std::vector<std::string> hardware = hardware_under(interface.name, root);
      !hardware.empty()) {
    facts = facts_of_card(all / hardware.front());
    if (ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
        root == "/" && transport::net::ask_ethtool(hardware.front(), &driver)) {
      facts["firmware"] = driver.fw_version;
    }
    facts["link_rate"] = link_rate_of(folder);
  }
  facts["mtu"] = read_first_line(folder / "mtu");
  facts[fact::kAddress] = interface.address;
  const std::string hardware_address = interface.routed ? "" : read_first_line(folder / "address");
  facts[fact::kGuid] = guid_in(hardware_address);
  if (facts[fact::kGuid].empty()) facts[fact::kMac] = hardware_address;
  return facts;
}

// A NIC that a transport drives has the addresses of its card's network interface.
void add_addresses(const fs::path& beside, const std::vector<Interface>& interfaces,
                   results::Facts& facts) {
  facts[fact::kMac] = read_first_line(beside / "address");
  const auto own = std::ranges::find(interfaces, beside.filename().string(), &Interface::name);
  if (own != interfaces.end()) facts[fact::kAddress] = own->address;
}

results::Facts facts_of_port(const transport::SysfsPort& port,
                             const std::vector<Interface>& interfaces) {
  results::Facts facts = facts_of_card(port.device());
  facts["firmware"] = read_first_line(port.device() / "fw_ver");
  facts["link_rate"] = read_first_line(port.folder / "rate");
  facts[fact::kSaturated] = fmt::format("{}", fmt::join(saturated_counters(port), ", "));
  if (const auto interface = port.ethernet_interface()) {
    add_addresses(*interface, interfaces, facts);
  } else {
    facts[fact::kGuid] = guid_in(read_first_line(port.folder / "gids/0"));
    if (port.fabric().starts_with("InfiniBand"))
      facts[fact::kAddress] = "LID " + read_first_line(port.folder / "lid");
  }
  return facts;
}

// A virtual function shows the rate of its card's port, and may be allowed far less.
bool is_virtual_function(const std::string& pci_address) {
  std::error_code absent;
  return fs::exists(fs::path("/sys/bus/pci/devices") / pci_address / "physfn", absent);
}

// The file is 1 or 0 (shs-cxi-driver, cass_sysfs.c).
std::vector<transport::Device> cxi_nics_without_link() {
  std::vector<transport::Device> down;
  for (const fs::path& nic : transport::cxi_nics()) {
    if (read_number(nic / "device/properties/link") == 0U)
      down.push_back({nic.filename(), transport::pci_address_behind(nic)});
  }
  return down;
}

}  // namespace

double true_gbit_per_s(const fs::path& interface) {
  // Their rates are the hypervisor's invention, or say nothing of what the guest is allowed.
  constexpr std::array kVirtualDrivers{"virtio_net", "hv_netvsc", "mana", "vmxnet3",
                                       "vif",        "ena",       "gve"};
  const bool is_virtual =
      std::ranges::count(kVirtualDrivers, transport::driver_behind(interface)) > 0;
  return is_virtual ? 0 : transport::stated_gbit_per_s(interface);
}

std::vector<std::string> physical_interfaces() {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::path& interface : fs::directory_iterator("/sys/class/net", absent)) {
    if (fs::exists(interface / "device", absent)) names.push_back(interface.filename());
  }
  return names;
}

std::vector<std::string> hardware_under(const std::string& interface, const fs::path& root) {
  const fs::path folder = root / "sys/class/net" / interface;
  std::error_code absent;
  if (fs::exists(folder / "device", absent)) return {interface};
  std::vector<std::string> found;
  for (const fs::path& entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.filename();
    if (!name.starts_with("lower_")) continue;
    for (const std::string& lower : hardware_under(name.substr(name.find('_') + 1), root))
      found.push_back(lower);
  }
  return found;
}

HostDevices locate_devices(const std::vector<transport::Device>& nics,
                           const std::vector<transport::Device>& gpus,
                           const std::string& interface) {
  const std::vector<std::string> cards = hardware_under(interface);
  const std::vector<transport::Device> down_cxi = cxi_nics_without_link();
  if (nics.empty() && gpus.empty() && cards.empty() && down_cxi.empty()) return {};
  const Topology topology = Topology::with_devices();
  const auto locate = [&](const transport::Device& device, bool has_true_rate) {
    HostDevice found = topology.locate(device.name, device.pci_address);
    found.gbit_per_s = device.gbit_per_s;
    found.has_true_rate =
        has_true_rate && device.gbit_per_s > 0 && !is_virtual_function(device.pci_address);
    return found;
  };
  HostDevices located;
  for (const transport::Device& gpu : gpus) located.gpus.push_back(locate(gpu, false));
  for (const transport::Device& nic : nics) located.nics.push_back(locate(nic, true));
  for (const transport::SysfsPort& port : transport::rdma_ports()) {
    const std::string pci_address = port.pci_address();
    HostDevice found =
        locate({port.name(), pci_address, pci_address.empty() ? 0 : port.gbit_per_s()},
               port.has_true_rate());
    found.fabric = port.fabric();
    if (!port.is_active()) located.down_ports.push_back(found);
    std::ranges::replace_if(
        located.nics, [&](const HostDevice& nic) { return nic.name == found.name; }, found);
  }
  for (const transport::Device& nic : down_cxi) located.down_ports.push_back(locate(nic, false));
  if (cards.empty()) return located;
  const fs::path all = "/sys/class/net";
  // One connection takes one member of a bond, so the bond's rate is not a pair's.
  located.interface = locate({interface, transport::pci_address_behind(all / cards.front()),
                              transport::stated_gbit_per_s(all / interface)},
                             cards.size() == 1 && true_gbit_per_s(all / cards.front()) > 0);
  return located;
}

std::map<std::string, results::Facts> describe_nics(const std::vector<Interface>& interfaces,
                                                    const fs::path& root) {
  std::map<std::string, results::Facts> nics;
  for (const Interface& each : interfaces) {
    if (!each.is_loopback() && !nics.contains(each.name))
      nics[each.name] = facts_of_interface(each, root);
  }
  for (const transport::SysfsPort& port : transport::rdma_ports(root))
    nics[port.name()] = facts_of_port(port, interfaces);
  for (const fs::path& nic : transport::cxi_nics(root)) {
    results::Facts& facts = nics[nic.filename()] = facts_of_card(nic);
    for (const fs::path& interface : transport::interfaces_beside(nic)) {
      add_addresses(interface, interfaces, facts);
      facts["link_rate"] = link_rate_of(interface);
    }
  }
  for (auto& [name, facts] : nics)
    std::erase_if(facts, [](const auto& each) { return each.second.empty(); });
  return nics;
}

}  // namespace psbench::bench
