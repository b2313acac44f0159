#include "psbench/results/analysis/reverse_order.h"

#include <algorithm>
#include <map>

namespace psbench::results {

ReverseOrder::ReverseOrder(const Case& measured) {
  if (!measured.slow_when_reversed) return;
  is_second_launch_ = measured.repetitions.size() == 1;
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
  std::set<HostPair> usual;
  for (const Link& link : measured.links) usual.emplace(usual_host[link.from], usual_host[link.to]);
  for (const Link& link : measured.links) {
    const std::string& from = reversed_host[link.from];
    const std::string& to = reversed_host[link.to];
    // A worker's link is named with the worker first, whichever way its data goes.
    if (usual.contains({from, to})) used_again_.insert({{from, to}, {to, from}});
  }
}

bool ReverseOrder::refutes(const std::string& from, const std::string& to) const {
  return used_again_.contains({from, to}) && !names({from, to}) && !names({from}) && !names({to});
}

bool ReverseOrder::refutes(const std::string& host) const {
  return is_second_launch_ && std::ranges::none_of(named_, [&](const auto& hosts) {
           return hosts.front() == host || hosts.back() == host;
         });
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
