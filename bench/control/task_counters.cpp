#include "psbench/bench/control/task_counters.h"

#include <algorithm>

#include "psbench/base/text.h"
#include "psbench/bench/machine/nics.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/rdma_ports.h"

namespace psbench::bench {

// Each link names its own devices, and Task::facts() joins the names with '|'.
std::set<std::string> names_in(const transport::Facts& facts, const std::string& key) {
  if (!facts.contains(key)) return {};
  std::string list = facts.at(key);
  std::replace(list.begin(), list.end(), '|', ',');
  const std::vector<std::string> names = split_trimmed(list, ',');
  return {names.begin(), names.end()};
}

void TaskCounters::note_rtts(const TcpSample& sockets) {
  constexpr std::size_t kMostKept = 100;
  for (const auto& [fd, counters] : sockets) {
    std::deque<Rtt>& kept = rtts_[fd];
    kept.push_back({results::counter_or_zero(counters, "tcp/mean_rtt_us"),
                    results::counter_or_zero(counters, "tcp/mean_rtt_deviation_us")});
    if (kept.size() > kMostKept) kept.pop_front();
  }
}

TaskCounters::Counted TaskCounters::counted() const {
  TcpSample sockets = sample_tcp();
  for (auto& [fd, socket] : sockets) {
    if (!rtts_.contains(fd)) continue;
    std::deque<Rtt> sorted = rtts_.at(fd);
    std::ranges::sort(sorted, {}, &Rtt::us);
    const Rtt median = sorted[sorted.size() / 2];
    socket["tcp/mean_rtt_us"] = median.us;
    socket["tcp/mean_rtt_deviation_us"] = median.deviation_us;
  }
  results::Counters counters = tcp_counted_between(sockets_, sockets);
  counters.merge(results::counted_between(links_, task_->counters()));
  return {counters, tcp_connections_between(sockets_, sockets)};
}

NicNames nics_in_use(const transport::Facts& facts, const DataNetwork& network) {
  NicNames nics{names_in(facts, transport::kInterfaceFact),
                names_in(facts, transport::kRdmaPortsFact)};
  if (!network.one_host && nics.interfaces.empty() && nics.rdma_ports.empty()) {
    for (const transport::SysfsPort& port : transport::active_rdma_ports())
      nics.rdma_ports.insert(port.name());
  }
  nics.interfaces.insert(network.one_host ? "lo" : network.interface);
  // Data for a routed address may arrive by any interface, whichever its own data leaves by.
  if (!network.one_host && transport::net::only_holds_addresses(network.interface)) {
    for (const std::string& name : physical_interfaces()) nics.interfaces.insert(name);
  }
  return nics;
}

}  // namespace psbench::bench
