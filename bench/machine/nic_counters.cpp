#include "psbench/bench/machine/nic_counters.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include <fmt/format.h>
#include "psbench/bench/machine/ethtool.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/nics.h"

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
  const auto ask = [&](void* command) { return ask_ethtool(interface, command); };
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
    if (const auto mbit = read_number(root / "sys/class/net" / hardware / "speed");
        mbit && *mbit > 0 && *mbit < UINT32_MAX) {
      counters["net/" + hardware + "/min_gbit_per_s"] = static_cast<double>(*mbit) / 1000;
    }
  }
}

void add_rdma_port(const std::string& name, const fs::path& root, results::Counters& counters) {
  const std::size_t colon = name.rfind(':');
  const fs::path device = root / "sys/class/infiniband" / name.substr(0, colon);
  const fs::path port = device / "ports" / name.substr(colon + 1);
  const std::string prefix = "rdma/" + name + "/";
  std::error_code absent;
  for (const char* folder : {"counters", "hw_counters"}) {
    for (const fs::path& file : fs::directory_iterator(port / folder, absent)) {
      const auto count = read_number(file);
      const std::string counter = file.filename();
      // InfiniBand's 32-bit counters saturate. `lifespan` is a setting, not a counter.
      if (!count || *count == UINT32_MAX || counter == "lifespan") continue;
      const auto value = static_cast<double>(*count);
      if (counter == "port_xmit_data" || counter == "port_rcv_data") {
        counters[prefix + (counter == "port_rcv_data" ? "rx_bytes" : "tx_bytes")] = 4 * value;
      } else {
        counters[prefix + counter] = value;
      }
    }
  }
  // The file reads "100 Gb/sec (4X EDR)". A software device counts no bytes, and its rate is fake.
  if (double gbit = 0;
      counters.contains(prefix + "rx_bytes") && std::ifstream(port / "rate") >> gbit && gbit > 0) {
    counters[prefix + "min_gbit_per_s"] = gbit;
  }
}

}  // namespace

results::Counters nic_counters(const NicNames& nics, const fs::path& root) {
  results::Counters counters;
  // An address may have a label such as eth0:1.
  for (const std::string& name : nics.interfaces)
    add_interface(name.substr(0, name.find(':')), root, counters);
  for (const std::string& name : nics.rdma_ports) add_rdma_port(name, root, counters);
  return counters;
}

}  // namespace psbench::bench
