#pragma once

#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {

/// What is wrong on one rail. Without `from` it is a host's way in, and without `to` its way out.
/// Without either, it is every pair.
struct Fault {
  std::string kind;
  std::optional<std::uint32_t> from;
  std::optional<std::uint32_t> to;
  bool both_ways = false;
  Symptom::Evidence evidence;
  std::optional<std::string> reason;

  [[nodiscard]] bool lies_on(Pair pair) const {
    return from.value_or(pair.from) == pair.from && to.value_or(pair.to) == pair.to;
  }
};

/// Finds the smallest faults that explain a rail's suspects, by measuring them again: first the
/// pair itself, and then each of its ends with good partners.
class Blame {
 public:
  explicit Blame(Ledger& ledger) : ledger_(ledger) {}

  /// Returns the number of suspects that it did not get to.
  std::size_t investigate(const Symptom& symptom);

  [[nodiscard]] const std::vector<Fault>& faults() const { return faults_; }
  /// Whether a known fault would make the pair show this kind of symptom.
  [[nodiscard]] bool explains(Pair pair, const std::string& symptom) const;
  /// Whether a way of its own is at fault.
  [[nodiscard]] bool blames(std::uint32_t host) const;

 private:
  // Of the pairs on one host's way in or out.
  struct Tally {
    std::size_t suspect = 0;
    std::size_t good = 0;
  };

  std::vector<Pair> list_suspects(const Symptom& symptom);
  std::optional<Fault> confirm(Pair pair, const Symptom& symptom, int retests);
  void locate(const Fault& of_pair, Pair pair, const Symptom& symptom);
  bool try_with_partners(Pair pair, bool sender, const Symptom& symptom);
  [[nodiscard]] std::vector<std::uint32_t> good_partners(Pair pair, bool sender,
                                                         const Symptom& symptom) const;
  void add_pair_fault(const Fault& fault);

  Ledger& ledger_;
  std::vector<Fault> faults_;
  std::vector<Tally> ways_out_;
  std::vector<Tally> ways_in_;
};

}  // namespace psbench::bench
