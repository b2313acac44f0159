// The switches of one rail, as far as the checked hosts see them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/patterns/pairs/pairings.h"
#include "psbench/bench/study/check/switches/cabling.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// One direction of the links from a switch to the rest of the fabric.
struct Uplink {
  std::size_t of_switch = 0;
  bool egress = true;

  /// Returns the pair that crosses it between these two hosts.
  [[nodiscard]] Pair between(std::uint32_t below, std::uint32_t outside) const {
    return egress ? Pair{below, outside} : Pair{outside, below};
  }
  auto operator<=>(const Uplink&) const = default;
};

struct Switch {
  std::string name;
  std::vector<std::uint32_t> hosts;  ///< All that are below it, in order.
  std::uint32_t level = 0;           ///< A leaf's is 0.
  /// If one other switch has all the other hosts, their uplinks cannot be told apart.
  std::optional<std::string> opposite;
};

class SwitchTree {
 public:
  SwitchTree() = default;
  /// `ports` is as from find_switch_ports(). Hosts are numbered by their place in `hosts`.
  SwitchTree(const Cabling& cabling, const std::vector<std::string>& hosts,
             const std::map<std::string, results::SwitchPort>& ports);

  /// The switches whose uplinks some pair crosses, with each one before those above it.
  [[nodiscard]] const std::vector<Switch>& switches() const { return switches_; }
  /// Returns nothing for a host whose switch is not known.
  [[nodiscard]] std::optional<std::size_t> leaf_of(std::uint32_t host) const {
    return host < leaves_.size() ? leaves_[host] : std::nullopt;
  }
  [[nodiscard]] bool share_a_leaf(Pair pair) const {
    return leaf_of(pair.from) && leaf_of(pair.from) == leaf_of(pair.to);
  }
  [[nodiscard]] std::vector<std::uint32_t> hosts_outside(std::size_t of_switch) const;

  /// The uplinks that the pair's data crosses, the lowest first.
  [[nodiscard]] std::vector<Uplink> crossed_by(Pair pair) const;
  [[nodiscard]] bool crosses(Pair pair, Uplink uplink) const;

  /// Returns rounds in which each host meets two others on its leaf, and every uplink is crossed.
  [[nodiscard]] std::vector<Pairing> rounds() const;

 private:
  void add_switch(const Switch& more, std::size_t known_hosts);

  std::vector<Switch> switches_;
  std::vector<std::optional<std::size_t>> leaves_;  // These numbers only tell leaves apart.
  std::vector<std::vector<std::size_t>> above_;     // For each host, the switches that it is below.
};

}  // namespace psbench::bench
