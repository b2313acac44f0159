#include "psbench/bench/machine/nics.h"

#include <fmt/format.h>

#include <boost/algorithm/string/trim.hpp>

#include "psbench/bench/machine/ethtool.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/topology.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::bench {
namespace {

namespace fs = std::filesystem;

std::string link_target(const fs::path& link) {
  std::error_code absent;
  return fs::canonical(link, absent).filename();
}

results::Facts facts_of_device(const fs::path& device) {
  const std::string version = read_first_line(device / "driver/module/version");
  return {{kPciFact, link_target(device)},
          {"driver", boost::trim_copy(link_target(device / "driver") + " " + version)},
          {"pcie_width", read_first_line(device / "current_link_width")},
          {"pcie_speed", read_first_line(device / "current_link_speed")}};
}

std::optional<double> gbit_per_s_of(const fs::path& interface) {
  const auto mbit = read_number(interface / "speed");
  if (!mbit || *mbit >= UINT32_MAX) return std::nullopt;
  return static_cast<double>(*mbit) / 1000;
}

results::Facts facts_of_interface(const std::string& name, const fs::path& root) {
  const fs::path all = root / "sys/class/net";
  results::Facts facts;
  if (const std::vector<std::string> hardware = hardware_under(name, root); !hardware.empty()) {
    facts = facts_of_device(all / hardware.front() / "device");
    if (ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
        root == "/" && ask_ethtool(hardware.front(), &driver)) {
      facts["firmware"] = driver.fw_version;
    }
    if (const auto rate = gbit_per_s_of(all / name))
      facts["link_rate"] = fmt::format("{:g} Gbit/s", *rate);
  }
  facts["mtu"] = read_first_line(all / name / "mtu");
  return facts;
}

}  // namespace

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
  const std::string label_free = interface.substr(0, interface.find(':'));
  const std::vector<std::string> cards = hardware_under(label_free);
  if (nics.empty() && gpus.empty() && cards.empty()) return {};
  const Topology topology = Topology::with_devices();
  HostDevices located;
  for (const auto& [name, pci_address] : gpus)
    located.gpus.push_back(topology.locate(name, pci_address));
  const std::vector<transport::SysfsPort> ports = transport::active_rdma_ports();
  for (const auto& [name, pci_address] : nics) {
    HostDevice& nic = located.nics.emplace_back(topology.locate(name, pci_address));
    for (const transport::SysfsPort& port : ports) {
      if (port.name() != nic.name) continue;
      nic.fabric = port.fabric();
      if (!nic.pci_address.empty()) nic.gbit_per_s = port.gbit_per_s();
    }
  }
  if (cards.empty()) return located;
  const fs::path all = "/sys/class/net";
  located.interface =
      topology.locate(interface, transport::pci_address_behind(all / cards.front()));
  located.interface->gbit_per_s = gbit_per_s_of(all / label_free).value_or(0);
  return located;
}

std::map<std::string, results::Facts> describe_nics(const std::vector<Interface>& interfaces,
                                                    const fs::path& root) {
  std::map<std::string, results::Facts> nics;
  for (const Interface& each : interfaces) {
    // An address may have a label such as eth0:1.
    if (!each.is_loopback())
      nics[each.name] = facts_of_interface(each.name.substr(0, each.name.find(':')), root);
  }
  std::error_code absent;
  for (const fs::path& device : fs::directory_iterator(root / "sys/class/infiniband", absent)) {
    for (const fs::path& port : fs::directory_iterator(device / "ports", absent)) {
      results::Facts& facts = nics[device.filename().string() + ":" + port.filename().string()];
      facts = facts_of_device(device / "device");
      facts["firmware"] = read_first_line(device / "fw_ver");
      facts["link_rate"] = read_first_line(port / "rate");
    }
  }
  for (auto& [name, facts] : nics)
    std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return nics;
}

results::Counters count_link_downs(const fs::path& root) {
  results::Counters counts;
  const auto add = [&](const std::string& name, const fs::path& file) {
    if (const auto count = read_number(file)) counts[name] = static_cast<double>(*count);
  };
  std::error_code absent;
  for (const fs::path& interface : fs::directory_iterator(root / "sys/class/net", absent))
    add(interface.filename(), interface / "carrier_down_count");
  for (const fs::path& device : fs::directory_iterator(root / "sys/class/infiniband", absent)) {
    for (const fs::path& port : fs::directory_iterator(device / "ports", absent)) {
      add(device.filename().string() + ":" + port.filename().string(),
          port / "counters/link_downed");
    }
  }
  return counts;
}

}  // namespace psbench::bench
