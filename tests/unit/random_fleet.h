// Seeded fleets with a known ground truth, and the score of the check on them.
#pragma once

#include <set>
#include <string>

#include "simulated_fabric.h"

namespace psbench::bench {

/// Up to half of its hosts are faulty. The others vary by 5%, and each of them has at most two bad
/// pairs and at least two good partners. Half of the fleets have competing CPU load.
struct RandomFleet {
  RandomFleet(std::uint32_t seed, std::uint32_t fewest_hosts, std::uint32_t most_hosts);
  /// Makes at least 9 hosts under one or two tiers of switches, which may be oversubscribed by
  /// design. One switch may have a fault in its uplink or in all of its ports, and two hosts may
  /// have theirs.
  static RandomFleet with_switches(std::uint32_t seed, std::uint32_t fewest_hosts,
                                   std::uint32_t most_hosts);

  SimulatedFabric fabric;
  std::set<std::uint32_t> faulty_hosts;
  std::set<Pair> bad_pairs;  ///< Between healthy hosts, with the lower number first.
  /// The key is the switch's name, and the value is its faulty part.
  std::map<std::string, std::string> faulty_switches;
  CheckLimits limits;  ///< They allow the oversubscription that the fabric has by design.
  std::string description;
  bool busy = false;

 private:
  RandomFleet(std::uint32_t seed, std::uint32_t hosts);
};

struct FleetScore {
  int fleets = 0;
  int faulty_hosts = 0;
  int named_hosts = 0;
  int bad_pairs = 0;
  int named_pairs = 0;
  int faulty_switches = 0;
  int healthy_fleets = 0;
  int healthy_fleets_passed = 0;
  /// Each has the fleet and what the check made of it.
  std::vector<std::string> false_passes;
  std::vector<std::string> false_blames;
  std::vector<std::string> missed_switches;
  /// A fleet without any fault has a finding, or is left unchecked although it is idle.
  std::vector<std::string> false_findings;

  void add(const RandomFleet& fleet, const results::Document& verdict);
  [[nodiscard]] std::string summary() const;

 private:
  void add_switches(const RandomFleet& fleet, const results::Document& verdict);
};

}  // namespace psbench::bench
