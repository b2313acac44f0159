// Decides by retests whether a symptom lies in a switch's uplink.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "psbench/bench/study/check/switches/switch_tree.h"
#include "psbench/bench/study/check/symptoms.h"

namespace psbench::bench {

class UplinkTrial {
 public:
  /// `judge` retests a pair. `is_explained` says whether a known fault would make that pointless.
  UplinkTrial(const Ledger& ledger, const SwitchTree& tree, std::function<PairVerdict(Pair)> judge,
              std::function<bool(Pair)> is_explained)
      : ledger_(ledger),
        tree_(tree),
        judge_(std::move(judge)),
        is_explained_(std::move(is_explained)) {}

  /// Returns the uplink if it is bad for several pairs, whose hosts are good within their leaves.
  /// If no traffic between other switches is good either, it returns all uplinks.
  [[nodiscard]] std::vector<Uplink> uplinks_at_fault(Uplink suspect) const;

 private:
  [[nodiscard]] bool can_try(Pair pair) const { return ledger_.has(pair) && !is_explained_(pair); }
  [[nodiscard]] Pairing sample_across(Uplink uplink,
                                      const std::set<std::uint32_t>& without = {}) const;
  [[nodiscard]] bool is_good_within_its_leaf(std::uint32_t host, bool sends) const;
  [[nodiscard]] bool is_bad_for_sound_hosts(Uplink suspect) const;
  [[nodiscard]] bool rest_of_fabric_is_bad(Uplink suspect) const;

  const Ledger& ledger_;
  const SwitchTree& tree_;
  std::function<PairVerdict(Pair)> judge_;
  std::function<bool(Pair)> is_explained_;
};

}  // namespace psbench::bench
