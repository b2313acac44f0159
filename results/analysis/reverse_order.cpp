#include "psbench/results/analysis/reverse_order.h"

#include <cmath>
#include <map>

namespace psbench::results {
namespace {

// With uneven shards, a hop's load may differ between the orders. Within this share, it is the same.
constexpr double kSameLoad = 0.2;

}  // namespace

ReverseOrder::ReverseOrder(const Case& measured) {
  if (!measured.slow_when_reversed) return;
  for (const SlowPart& part : *measured.slow_when_reversed) named_.insert(part.hosts);
  std::map<std::string, std::vector<std::string>> hosts_of_role;
  for (const TaskRecord& task : measured.tasks) hosts_of_role[task.role].push_back(task.host);
  std::map<std::string, std::string> usual_host;
  std::map<std::string, std::string> reversed_host;
  for (const TaskRecord& task : measured.tasks) {
    usual_host[task.name()] = task.host;
    reversed_host[task.name()] = hosts_of_role[task.role].back();
    hosts_of_role[task.role].pop_back();
  }
  std::map<HostPair, double> usual_bytes;
  std::map<HostPair, double> reversed_bytes;
  for (const Link& link : measured.links) {
    const auto bytes = static_cast<double>(link.bytes);
    usual_bytes[{usual_host[link.from], usual_host[link.to]}] += bytes;
    reversed_bytes[{reversed_host[link.from], reversed_host[link.to]}] += bytes;
  }
  for (const auto& [hop, bytes] : usual_bytes) {
    if (std::abs(reversed_bytes[hop] - bytes) <= kSameLoad * bytes) used_again_.insert(hop);
  }
}

bool ReverseOrder::refutes(const std::string& from, const std::string& to) const {
  return used_again_.contains({from, to}) && !names({from, to}) && !names({from}) && !names({to});
}

std::vector<ReverseOrder::HostPair> ReverseOrder::new_slow_hops() const {
  std::vector<HostPair> hops;
  for (const std::vector<std::string>& hosts : named_) {
    if (hosts.size() == 2 && !used_again_.contains({hosts[0], hosts[1]}))
      hops.emplace_back(hosts[0], hosts[1]);
  }
  return hops;
}

}  // namespace psbench::results
