#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "psbench/bench/traces/rank_trace.h"

namespace psbench::bench {

struct JobGroup {
  std::string label;
  RankList members;
  /// The groups that are taken to do the same, with this one among them. There are others only if a
  /// single rank was traced.
  std::vector<RankList> alike;
};

/// The ranks and the groups of the job from which some traces came.
struct TracedJob {
  /// `ranks_if_unknown` is 0 if the user has not said. Throws UsageError.
  TracedJob(const std::vector<RankTrace>& traces, std::uint32_t ranks_if_unknown);

  std::uint32_t ranks = 0;
  std::map<std::uint32_t, const RankTrace*> trace_of_rank;
  std::vector<JobGroup> groups;  ///< Only those that have operations and several members are here.
  /// Gives the index of a group, by a rank and its name for the group.
  std::map<std::pair<std::uint32_t, std::string>, std::size_t> group_index;
  std::set<std::string> notes;
};

}  // namespace psbench::bench
