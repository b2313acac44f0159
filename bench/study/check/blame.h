#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {

/// A fault on one rail. With only `from` it is in that host's egress, with only `to` in that host's
/// ingress, with both in one pair, and with neither in every pair.
struct Fault {
  std::string kind;
  std::optional<std::uint32_t> from;
  std::optional<std::uint32_t> to;
  bool both_ways = false;
  PairVerdict::Measurements evidence;
  std::optional<std::string> reason;
  bool provisional = false;  ///< It has not yet been retested with the whole timeout.

  [[nodiscard]] bool affects(Pair pair) const {
    return from.value_or(pair.from) == pair.from && to.value_or(pair.to) == pair.to;
  }
  /// The one host that it blames, if any.
  [[nodiscard]] std::optional<std::uint32_t> host() const {
    if (from && to) return std::nullopt;
    return from ? from : to;
  }
};

/// Locates a rail's faults by retesting, and remembers the suspects that it has cleared.
class FaultFinder {
 public:
  explicit FaultFinder(Ledger& ledger) : ledger_(ledger) {}

  /// Retests the symptom's suspects, and finds the smallest faults that explain them. It stops
  /// after `retest_budget` suspects that did not lead to a faulty host.
  void investigate(const Symptom& symptom, std::size_t retest_budget = SIZE_MAX);
  /// Gives each unreachable host or pair one try with the whole timeout, and forgets the faults of
  /// those that work. Returns whether any did.
  bool confirm_unreachable();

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
  std::vector<Fault> faults_;
  std::map<Traffic, std::set<Pair>> cleared_;  // Keyed by the traffic that cleared them.
};

}  // namespace psbench::bench
