#pragma once

#include <map>
#include <string>
#include <vector>

#include "psbench/bench/study/check/fabric.h"

namespace psbench::bench {

/// Measures pairs on a rail, and keeps the rail's record of them.
class Ledger {
 public:
  /// The record may have pairs already. All three must outlive it.
  Ledger(Fabric& fabric, const std::vector<std::string>& hosts, results::Rail& record);

  [[nodiscard]] const std::vector<std::string>& hosts() const { return hosts_; }
  [[nodiscard]] const results::Rail& record() const { return record_; }
  [[nodiscard]] bool has(std::uint32_t host) const { return fabric_.has(host); }
  [[nodiscard]] bool has(Pair pair) const { return has(pair.from) && has(pair.to); }
  [[nodiscard]] std::vector<std::uint32_t> present_hosts() const;

  /// In the order of the record's.
  [[nodiscard]] const std::vector<Pair>& pairs() const { return pairs_; }
  /// Null if the pair has not been measured.
  [[nodiscard]] const results::PairFigures* find(Pair pair) const;

  /// False if any pair failed.
  bool measure_round(const Pairing& pairs);
  /// With all other hosts quiet. The pair's own entry keeps the better of the old and the new.
  results::PairFigures retest(Pair pair, Traffic traffic);
  std::vector<results::PairFigures> measure_under_load(const Pairing& pairs);

 private:
  std::vector<results::PairFigures> measure(const Pairing& pairs, Traffic traffic);
  void enter(Pair pair, const results::PairFigures& figures);

  Fabric& fabric_;
  const std::vector<std::string>& hosts_;
  results::Rail& record_;
  std::vector<Pair> pairs_;
  std::map<Pair, std::size_t> positions_;
  std::uint32_t pairings_ = 0;
};

}  // namespace psbench::bench
