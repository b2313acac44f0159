#pragma once

#include <set>
#include <vector>

#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {

/// The rate that a rail's healthy hosts reach. A slow host slows all of its pairs, so a few such
/// hosts set the median pair. Each host's best pair depends only on that host.
class HealthyRate {
 public:
  HealthyRate(Ledger& ledger, const CheckLimits& limits) : ledger_(ledger), limits_(limits) {}

  /// Retests pairs alone for as long as the rate could be clearly higher, and returns it.
  double settle();
  /// By the figures so far; 0 if no pair has a rate.
  [[nodiscard]] double estimate() const;

  /// Whether it could be clearly higher on hosts with enough CPU time.
  [[nodiscard]] bool may_be_held_back_by_cpu() const;
  /// The minority of senders that are so much faster that all others may be slow.
  [[nodiscard]] std::vector<std::uint32_t> much_faster_hosts() const;

 private:
  // The best figure of each host's egress and ingress; 0 where there is none.
  struct Bests {
    std::vector<double> egress;
    std::vector<double> ingress;
  };

  template <class Figure>
  [[nodiscard]] Bests bests_by(Figure figure) const;
  [[nodiscard]] Bests best_rates() const;
  [[nodiscard]] double reached_by_half(const Bests& bests) const;
  [[nodiscard]] bool is_clearly_higher(const Bests& ceilings) const;
  bool retest_a_starved_pair_of_each_host();
  void try_hosts_with_the_fastest_receiver();

  Ledger& ledger_;
  const CheckLimits& limits_;
  std::set<Pair> retested_;
};

}  // namespace psbench::bench
