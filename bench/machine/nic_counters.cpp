#include "psbench/bench/machine/nic_counters.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include <fmt/format.h>
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/nics.h"
#include "psbench/transport/net/ethtool.h"

namespace psbench::bench {
namespace {

namespace fs = std::filesystem;

// /proc/net follows the process's network namespace, which /sys/class/net need not.
void add_traffic(const std::string& interface, const fs::path& root, results::Counters& counters) {
  constexpr std::array kColumns{"rx_bytes", "rx_packets", "rx_errors", "rx_dropped", "", "", "", "",
                                "tx_bytes", "tx_packets", "tx_errors", "tx_dropped"};
  std::ifstream table(root / "proc/net/dev");
  for (std::string line; std::getline(table >> std::ws, line);) {
    if (!line.starts_with(interface + ":")) continue;
    std::istringstream row(line.substr(interface.size() + 1));
    for (const std::string column : kColumns) {
      if (double count = 0; row >> count && !column.empty())
        counters[fmt::format("net/{}/{}", interface, column)] = count;
    }
  }
}

// A driver has thousands of counters. Only those that show flow control or rate limiting are kept.
bool shows_backpressure(std::string_view name) {
  constexpr std::array kWords{"pause", "pfc", "xoff", "allowance_exceeded"};
  return std::any_of(kWords.begin(), kWords.end(),
                     [&](const char* word) { return name.find(word) != std::string_view::npos; });
}

void add_driver_statistics(const std::string& interface, results::Counters& counters) {
  const auto ask = [&](void* command) { return transport::net::ask_ethtool(interface, command); };
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  if (!ask(&driver) || driver.n_stats == 0) return;
  // The ioctl takes no buffer length, and the count grows if queues are added, so leave spare room.
  const std::size_t room = 2 * driver.n_stats + 4096;
  std::vector<std::uint64_t> name_buffer(room * ETH_GSTRING_LEN / sizeof(std::uint64_t));
  std::vector<std::uint64_t> value_buffer(room);
  auto* names = reinterpret_cast<ethtool_gstrings*>(name_buffer.data());
  auto* values = reinterpret_cast<ethtool_stats*>(value_buffer.data());
  names->cmd = ETHTOOL_GSTRINGS;
  names->string_set = ETH_SS_STATS;
  values->cmd = ETHTOOL_GSTATS;
  if (!ask(names) || !ask(values) || names->len != values->n_stats) return;
  for (std::size_t i = 0; i < names->len; ++i) {
    const char* text = reinterpret_cast<const char*>(names->data) + i * ETH_GSTRING_LEN;
    const std::string name(text, ::strnlen(text, ETH_GSTRING_LEN));
    if (shows_backpressure(name))
      counters[fmt::format("net/{}/{}", interface, name)] = static_cast<double>(values->data[i]);
  }
}

void add_interface(const std::string& interface, const fs::path& root,
                   results::Counters& counters) {
  add_traffic(interface, root, counters);
  for (const std::string& hardware : hardware_under(interface, root)) {
    add_traffic(hardware, root, counters);
    if (root == "/") add_driver_statistics(hardware, counters);
    if (const double gbit = true_gbit_per_s(root / "sys/class/net" / hardware); gbit > 0)
      counters["net/" + hardware + "/min_gbit_per_s"] = gbit;
  }
}

// InfiniBand's narrow counters stop at all ones. The widths are those of the kernel's sysfs.c.
bool is_saturated(const std::string& counter, std::uint64_t count) {
  static const std::map<std::string, int> bits{{"link_error_recovery", 8},
                                               {"link_downed", 8},
                                               {"symbol_error", 16},
                                               {"port_rcv_errors", 16}};
  return count == (1ULL << (bits.contains(counter) ? bits.at(counter) : 32)) - 1;
}

// Each driver has its own names for bytes and packets, which these replace or add to.
struct CommonName {
  const char* own;
  const char* common;
  double scale = 1;
};

constexpr std::array<CommonName, 8> kCommonNames{
    {{"port_rcv_data", "rx_bytes", 4},
     {"port_xmit_data", "tx_bytes", 4},
     {"ip4InOctets", "rx_bytes"},  // These are irdma's.
     {"ip6InOctets", "rx_bytes"},
     {"ip4OutOctets", "tx_bytes"},
     {"ip6OutOctets", "tx_bytes"},
     {"ip4OutPkts", "tx_pkts"},
     {"ip6OutPkts", "tx_pkts"}}};

results::Counters counters_in(const fs::path& folder) {
  results::Counters counters;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(folder, absent)) {
    const auto count = read_number(file);
    const std::string name = file.filename();
    // `lifespan` is a setting, not a counter.
    if (!count || is_saturated(name, *count) || name == "lifespan") continue;
    const auto* known = std::ranges::find(kCommonNames, name, &CommonName::own);
    const CommonName as = known != kCommonNames.end() ? *known : CommonName{"", name.c_str()};
    counters[as.common] += as.scale * static_cast<double>(*count);
  }
  return counters;
}

// How old a reading of the port's bytes may be. The kernel caches hw_counters for `lifespan`
// milliseconds, and bnxt_re's firmware refreshes them once a second (bnxt_re/main.c). A driver that
// is not known may do the same.
double lag_seconds_of(const transport::SysfsPort& port) {
  const std::string driver = transport::driver_behind(port.device());
  if (driver.starts_with("mlx")) return 0;
  const double cached =
      static_cast<double>(read_number(port.folder / "hw_counters/lifespan").value_or(10)) / 1000;
  const bool asks_the_device = driver == "efa" || driver == "ice" || driver == "i40e";
  return std::max(cached, asks_the_device ? 0.0 : 1.0);
}

results::Counters counters_of(const transport::SysfsPort& port) {
  results::Counters counters = counters_in(port.folder / "counters");
  counters.merge(counters_in(port.folder / "hw_counters"));
  if (!port.pci_address().empty()) counters["min_lag_seconds"] = lag_seconds_of(port);
  if (counters.contains("rx_bytes") && port.has_true_rate() && port.gbit_per_s() > 0)
    counters["min_gbit_per_s"] = port.gbit_per_s();
  return counters;
}

// Each file reads VALUE@TIME (shs-cxi-driver, cass_telem.c). The hsn interface's own counters see
// only Ethernet. The driver caches nothing, but how soon the hardware counts is not documented.
results::Counters counters_of_cxi(const fs::path& folder) {
  results::Counters counters{{"min_lag_seconds", 1}};
  const auto add = [&](const std::string& own, const std::string& name) {
    if (double count = 0; std::ifstream(folder / "device/telemetry" / own) >> count)
      counters[name] += count;
  };
  add("hni_sts_rx_ok_octets", "rx_bytes");
  add("hni_sts_tx_ok_octets", "tx_bytes");
  for (int traffic_class = 0; traffic_class < 8; ++traffic_class)
    add(fmt::format("hni_pkts_sent_by_tc_{}", traffic_class), "tx_pkts");
  add("pct_spt_timeouts", "pct_spt_timeouts");
  return counters;
}

results::Counters counters_of_port(const std::string& name, const fs::path& root) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string::npos) return counters_of_cxi(root / transport::kCxiClass / name);
  return counters_of(
      {root / "sys/class/infiniband" / name.substr(0, colon) / "ports" / name.substr(colon + 1)});
}

}  // namespace

results::Counters nic_counters(const NicNames& nics, const fs::path& root) {
  results::Counters counters;
  for (const std::string& name : nics.interfaces) add_interface(name, root, counters);
  for (const std::string& name : nics.rdma_ports) {
    for (const auto& [counter, value] : counters_of_port(name, root))
      counters[fmt::format("rdma/{}/{}", name, counter)] = value;
  }
  return counters;
}

LinkEvents count_link_events(const fs::path& root) {
  LinkEvents events;
  const auto add_carrier = [&](const std::string& name, const fs::path& interface) {
    if (const auto count = read_number(interface / "carrier_down_count"))
      events[name][kLinkDowns] = static_cast<double>(*count);
  };
  std::error_code absent;
  for (const fs::path& interface : fs::directory_iterator(root / "sys/class/net", absent))
    add_carrier(interface.filename(), interface);
  for (const fs::path& nic : transport::cxi_nics(root)) {
    for (const fs::path& interface : transport::interfaces_beside(nic))
      add_carrier(nic.filename(), interface);
  }
  for (const transport::SysfsPort& port : transport::rdma_ports(root)) {
    for (const auto& [counter, limit] : results::kLinkErrorCounters) {
      if (const auto count = read_number(port.folder / "counters" / counter))
        events[port.name()][counter] = static_cast<double>(*count);
    }
    // On Ethernet, only the interface counts the losses of its link.
    if (const auto interface = port.ethernet_interface()) add_carrier(port.name(), *interface);
  }
  return events;
}

std::vector<std::string> saturated_counters(const transport::SysfsPort& port) {
  std::vector<std::string> names{"port_xmit_wait"};
  for (const auto& [counter, limit] : results::kLinkErrorCounters) names.push_back(counter);
  std::erase_if(names, [&](const std::string& name) {
    return !is_saturated(name, read_number(port.folder / "counters" / name).value_or(0));
  });
  return names;
}

}  // namespace psbench::bench
