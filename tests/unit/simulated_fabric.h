// A model of a rail, with what can go wrong on it, for the check's decisions to run on.
#pragma once

#include <cmath>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "psbench/bench/study/check/switches/cabling.h"
#include "psbench/bench/study/check/symptoms.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// What is wrong with a host's egress, its ingress, or one path. A fault that comes and goes
/// strikes the first transfer, since no check can find one that never shows.
struct Impairment {
  double rate_share = 1;
  double loss = 0;
  double delay_us = 0;
  double corruption = 0;  ///< The chance for each bulk transfer.
  double resets = 0;      ///< The chance for each connection.
  bool blocked = false;
  bool has_struck = false;
};

struct SimulatedHost {
  Impairment egress;
  Impairment ingress;
  double mb_per_s = 100;
  int switch_number = 0;
  bool busy = false;              ///< Other processes compete for its CPUs.
  results::Counters link_errors;  ///< How far its port's error counters rise during a check.

  /// The rest befall it in the launch of this number, counting its own from 1.
  int fateful_launch = 0;
  double crashes = 0;  ///< The chance in each later launch.
  int most_crashes = 0;
  double outage_seconds = 0;
  bool loses_carrier = false;
  bool loses_agent = false;
  double later_rate_share = 1;
};

/// One direction of a switch's links to the next tier.
struct SimulatedUplink {
  double mb_per_s = HUGE_VAL;
  Impairment impairment;
};

struct SimulatedSwitch {
  SimulatedUplink egress;
  SimulatedUplink ingress;
  int parent = -1;  ///< The number of the switch above it, or -1 for the top of the tree.

  void limit_uplink(double mb_per_s) { egress.mb_per_s = ingress.mb_per_s = mb_per_s; }
};

/// Rates have 3% of noise. If `switches` is empty, hosts with different switch numbers share a
/// trunk each way, of which the check knows nothing. Otherwise the check has them from --switches.
class SimulatedFabric final : public Fabric {
 public:
  explicit SimulatedFabric(std::uint32_t count, std::uint32_t seed = 1);

  std::vector<results::PairFigures> measure(const Pairing& pairs, Traffic traffic) override;
  [[nodiscard]] bool has(std::uint32_t host) const override { return !states_[host].lost; }
  std::map<std::uint32_t, HostEvents> poll_hosts() override;
  std::optional<PathMtu> find_path_mtu(Pair /*pair*/) override { return std::nullopt; }

  /// Puts so many hosts on each leaf, in order. Switches are named "s0", "s1" and so on.
  void plug_into_leaves(const std::vector<std::uint32_t>& sizes);
  /// Checks it as `psbench check` does one rail, going on from `kept`. Hosts are named by number.
  results::Document check(bool quick = false, const CheckLimits& limits = {},
                          const std::vector<results::PairFigures>& kept = {});

  std::vector<SimulatedHost> hosts;
  std::map<Pair, Impairment> paths;
  std::vector<SimulatedSwitch> switches;
  double trunk_mb_per_s = 100;
  double busy_share = 0.1;  ///< The share of the time in which a pair keeps a CPU busy.
  bool counts_packets = true;
  bool is_bypassed = false;  ///< Only bulk traffic shows that the data takes another way.
  double stray_loss = 0;     ///< The chance that a healthy path retransmits once in a trial.
  /// With so many pairs at once, this share of them runs at 62 MB/s for lack of CPU time.
  std::size_t pairs_that_starve = SIZE_MAX;
  double starved_share = 1;
  /// The chance that a launch's transfers stall for a CPU while their sockets still count as busy.
  double hidden_stalls = 0;

  int launches = 0;
  int failures = 0;
  double seconds = 0;

 private:
  struct State {
    int launches = 0;
    int crashes = 0;
    double down_until = -1;
    bool lost = false;
  };

  void stall(std::vector<results::PairFigures>& launch);
  void begin_launch(std::uint32_t host);
  bool crashes(std::uint32_t host);
  bool chance(double probability);
  double between(double least, double most);
  [[nodiscard]] Cabling cabling() const;
  std::vector<SimulatedUplink*> uplinks_on(Pair pair);
  [[nodiscard]] double port_rate(Pair pair) const;
  std::vector<double> fair_shares(const Pairing& pairs);
  std::vector<double> trunk_shares(const Pairing& pairs) const;
  std::vector<Impairment*> impairments_on(Pair pair);
  bool strikes(Pair pair, double Impairment::* fault);
  double total(Pair pair, double Impairment::* figure);
  std::optional<results::PairFigures> failure_of(Pair pair, Traffic traffic);
  double cpu_wait_of(Pair pair);
  results::PairFigures light_traffic(Pair pair, Traffic traffic);
  results::PairFigures bulk_traffic(Pair pair, double most_mb_per_s, bool crowded);

  std::mt19937 random_;
  std::vector<State> states_;
};

}  // namespace psbench::bench
