#include "psbench/bench/study/check/switches/switch_tree.h"

#include <algorithm>
#include <boost/algorithm/string/finder.hpp>
#include <boost/algorithm/string/iter_find.hpp>

#include "psbench/bench/study/check/switches/switch_ports.h"

namespace psbench::bench {
namespace {

using HostsBelow = std::map<std::string, std::set<std::uint32_t>>;

// Returns the switches that are next above a level, and that no lower level has had.
HostsBelow level_above(const HostsBelow& level, const Cabling& cabling,
                       std::set<std::string>& seen) {
  std::vector<std::pair<std::string, const std::set<std::uint32_t>*>> lower;
  for (const auto& [alternatives, hosts] : level) {
    std::vector<std::string> names;
    for (const std::string& name :
         boost::iter_split(names, alternatives, boost::first_finder(kBetweenAlternatives))) {
      seen.insert(name);
      lower.emplace_back(name, &hosts);
    }
  }
  HostsBelow above;
  for (const auto& [name, hosts] : lower) {
    if (!cabling.neighbours.contains(name)) continue;
    for (const std::string& neighbour : cabling.neighbours.at(name)) {
      if (!seen.contains(neighbour)) above[neighbour].insert(hosts->begin(), hosts->end());
    }
  }
  return above;
}

}  // namespace

SwitchTree::SwitchTree(const Cabling& cabling, const std::vector<std::string>& hosts,
                       const std::map<std::string, results::SwitchPort>& ports)
    : leaves_(hosts.size()), above_(hosts.size()) {
  HostsBelow level;
  for (std::uint32_t host = 0; host < hosts.size(); ++host) {
    if (ports.contains(hosts[host])) level[ports.at(hosts[host]).switch_].insert(host);
  }
  for (const auto& [name, below] : level) {
    for (const std::uint32_t host : below) leaves_[host] = *below.begin();
  }
  std::set<std::string> seen;
  for (std::uint32_t height = 0; !level.empty(); ++height) {
    for (const auto& [name, below] : level)
      add_switch({name, {below.begin(), below.end()}, height}, ports.size());
    level = level_above(level, cabling, seen);
  }
}

// Switches with the same hosts below them, such as parallel spines, count as one.
void SwitchTree::add_switch(const Switch& more, std::size_t known_hosts) {
  if (more.hosts.size() == known_hosts) return;
  for (Switch& known : switches_) {
    if (known.hosts == more.hosts) return;
    if (known.hosts.size() + more.hosts.size() == known_hosts &&
        std::ranges::find_first_of(known.hosts, more.hosts) == known.hosts.end()) {
      if (known.level == more.level) known.opposite = more.name;
      return;
    }
  }
  for (const std::uint32_t host : more.hosts) above_[host].push_back(switches_.size());
  switches_.push_back(more);
}

std::vector<std::uint32_t> SwitchTree::hosts_outside(std::size_t of_switch) const {
  std::vector<std::uint32_t> outside;
  for (std::uint32_t host = 0; host < leaves_.size(); ++host) {
    if (leaves_[host] && std::ranges::count(above_[host], of_switch) == 0) outside.push_back(host);
  }
  return outside;
}

std::vector<Uplink> SwitchTree::crossed_by(Pair pair) const {
  if (!leaf_of(pair.from) || !leaf_of(pair.to)) return {};
  std::vector<Uplink> crossed;
  for (const Pair ends : {pair, pair.reversed()}) {
    for (const std::size_t each : above_[ends.from]) {
      if (std::ranges::count(above_[ends.to], each) == 0) crossed.push_back({each, ends == pair});
    }
  }
  std::ranges::sort(crossed);
  return crossed;
}

bool SwitchTree::crosses(Pair pair, Uplink uplink) const {
  return std::ranges::count(crossed_by(pair), uplink) > 0;
}

std::vector<Pairing> SwitchTree::rounds() const {
  std::map<std::size_t, std::vector<std::uint32_t>> by_leaf;
  for (std::uint32_t host = 0; host < leaves_.size(); ++host) {
    if (const auto& leaf = leaves_[host]) by_leaf[*leaf].push_back(host);
  }
  if (by_leaf.size() < 2) return {};
  std::vector<Pairing> rounds(4);
  std::vector<std::uint32_t> in_order;
  Pairing ends;
  for (const auto& [leaf, hosts] : by_leaf) {
    for (std::size_t i = 0; const Pairing& round : neighbour_rounds(hosts)) {
      rounds[i].insert(rounds[i].end(), round.begin(), round.end());
      ++i;
    }
    // With an odd number, the first and the last have had only one neighbour, who may be faulty.
    if (hosts.size() > 1 && hosts.size() % 2 == 1) ends.push_back({hosts.back(), hosts.front()});
    in_order.insert(in_order.end(), hosts.begin(), hosts.end());
  }
  if (!ends.empty()) add_both_ways(ends, rounds);
  Pairing across;
  for (std::size_t i = 0; i < in_order.size() / 2; ++i)
    across.push_back({in_order[i], in_order[i + (in_order.size() + 1) / 2]});
  add_both_ways(across, rounds);
  return rounds;
}

}  // namespace psbench::bench
