#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "psbench/bench/study/check/switches/switch_tree.h"
#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {

/// A fault on one rail. With only `from` it is in that host's egress, with only `to` in that host's
/// ingress, and with both in one pair. With neither it is in `uplinks`, or else in every pair.
struct Fault {
  std::string kind;
  std::optional<std::uint32_t> from;
  std::optional<std::uint32_t> to;
  bool both_ways = false;
  PairVerdict::Measurements evidence;
  std::optional<std::string> reason;
  bool provisional = false;  ///< It has not yet been retested with the whole timeout.
  std::vector<Uplink> uplinks;
  Pair example;  ///< A pair that showed it.

  [[nodiscard]] bool affects(Pair pair, const SwitchTree& tree) const {
    if (!uplinks.empty())
      return std::ranges::any_of(uplinks, [&](Uplink each) { return tree.crosses(pair, each); });
    return from.value_or(pair.from) == pair.from && to.value_or(pair.to) == pair.to;
  }
  [[nodiscard]] bool shows_in(Pair pair, const SwitchTree& tree) const {
    return affects(pair, tree) || (both_ways && affects(pair.reversed(), tree));
  }
  /// The one host that it blames, if any.
  [[nodiscard]] std::optional<std::uint32_t> host() const {
    if (from && to) return std::nullopt;
    return from ? from : to;
  }
};

/// A host's egress or ingress.
struct HostSide {
  std::uint32_t host = 0;
  bool egress = true;

  [[nodiscard]] Pair with(std::uint32_t partner) const {
    return egress ? Pair{host, partner} : Pair{partner, host};
  }
  [[nodiscard]] HostSide facing(std::uint32_t partner) const { return {partner, !egress}; }
  auto operator<=>(const HostSide&) const = default;
};

/// Locates a rail's faults by retesting, and remembers the suspects that it has cleared.
class FaultFinder {
 public:
  FaultFinder(Ledger& ledger, const SwitchTree& tree) : ledger_(ledger), tree_(tree) {}

  /// Retests the symptom's suspects, and finds the smallest faults that explain them. It stops
  /// after `retest_budget` suspects that did not lead to a faulty host.
  void investigate(const Symptom& symptom, std::size_t retest_budget = SIZE_MAX);
  /// Gives each unreachable host or pair one try with the whole timeout, and forgets the faults of
  /// those that work. Returns whether any did.
  bool confirm_unreachable();

  /// Notes an uplink that is too thin for even one pair, so that no pair is blamed for it.
  void note_slow_uplink(Uplink uplink) { slow_uplinks_.uplinks.push_back(uplink); }

  [[nodiscard]] const std::vector<Fault>& faults() const { return faults_; }
  /// Whether a known fault would make the pair show this kind of symptom.
  [[nodiscard]] bool explains(Pair pair, const std::string& symptom) const;
  /// Whether the host's own egress or ingress is at fault.
  [[nodiscard]] bool blames(std::uint32_t host) const;
  /// Whether a finding covers the pair, so that it needs no verdict of its own.
  [[nodiscard]] bool covers(Pair pair) const;
  /// Whether the pair is a suspect that has been neither cleared nor explained.
  [[nodiscard]] bool is_open(Pair pair, const Symptom& symptom) const;

 private:
  class Investigation;

  [[nodiscard]] std::optional<Pair> pair_to_confirm(const Fault& fault) const;

  Ledger& ledger_;
  const SwitchTree& tree_;
  std::vector<Fault> faults_;
  Fault slow_uplinks_;
  std::map<Traffic, std::set<Pair>> cleared_;  // Keyed by the traffic that cleared them.
};

}  // namespace psbench::bench
