// Measures what each switch's uplink can carry, by sending from or to all of its hosts at once.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "psbench/bench/study/check/congestion.h"
#include "psbench/bench/study/check/healthy_rate.h"

namespace psbench::bench {

class UplinkLoad {
 public:
  /// All arguments must outlive this object.
  UplinkLoad(Ledger& ledger, const SwitchTree& tree, FaultFinder& finder, const CheckLimits& limits)
      : ledger_(ledger), tree_(tree), finder_(finder), limits_(limits) {}

  /// Loads each uplink in both directions with the hosts that reach the healthy rate, and records
  /// the figures in the ledger. It does nothing the second time.
  void measure(const HealthyRate& rates);

  /// Takes as many of the pairs as the full uplinks can carry at the healthy rate. With `disjoint`,
  /// no host is in two of them.
  Pairing take_what_fits(Pairing& pairs, bool disjoint) const;
  /// Measures the suspects that shared a full uplink in their rounds again, without sharing it.
  void retest_suspects(const Symptom& slow);

  /// Returns a finding for each uplink that is thinner than its like, and one for all other full
  /// ones.
  [[nodiscard]] std::vector<Congestion> findings() const;
  /// The hosts of the uplinks that could not be judged, for lack of a figure or of CPU time.
  [[nodiscard]] const std::set<std::uint32_t>& unjudged() const { return unjudged_; }

 private:
  struct Load {
    double mb_per_s = 0;     // What all of the pairs moved together.
    double ceiling = 0;      // The most that they could have moved with enough CPU time.
    double max_ceiling = 0;  // The sum of their max_rate_ceiling().
    double expected = 0;     // What the hosts and the other uplinks would have allowed.
    double of_hosts = 0;     // What the hosts alone would have allowed.
    double flows = 0;
    Pairing last_pairs;
    double xmit_wait = 0;
    bool full = false;
    bool may_be_full = false;  // It is full, nearly full, or could not be judged.
  };
  using Flows = std::map<Uplink, double>;

  [[nodiscard]] double share_on(const std::vector<Uplink>& path, Flows& flows, double more) const;
  [[nodiscard]] std::uint32_t level_of(Uplink uplink) const {
    return tree_.switches()[uplink.of_switch].level;
  }
  [[nodiscard]] double rate_of_hosts(Pair pair) const {
    return std::min(host_rates_.egress[pair.from], host_rates_.ingress[pair.to]);
  }
  [[nodiscard]] Pairing pairs_across(Uplink uplink, std::size_t turn) const;
  [[nodiscard]] Flows flows_of(const Pairing& pairs) const;
  [[nodiscard]] double expected_of(const Pairing& pairs) const;
  Load send_across(Uplink uplink, std::size_t turn);
  void leave_out(std::uint32_t host) { host_rates_.egress[host] = host_rates_.ingress[host] = 0; }
  std::size_t count_proofs(const std::vector<Load>& tries, Load& best) const;
  void settle(Uplink uplink);
  void reconsider(Uplink uplink);
  void record_loads();
  [[nodiscard]] double ratio_of(Uplink uplink) const;
  [[nodiscard]] bool is_thin(Uplink uplink) const;
  [[nodiscard]] Congestion describe(const std::vector<Uplink>& full) const;

  Ledger& ledger_;
  const SwitchTree& tree_;
  FaultFinder& finder_;
  const CheckLimits& limits_;
  double healthy_ = 0;
  HealthyRate::BestFigures host_rates_;  // The hosts that have 0 here take no part.
  std::map<Uplink, Load> loads_;
  std::set<std::uint32_t> unjudged_;
};

}  // namespace psbench::bench
