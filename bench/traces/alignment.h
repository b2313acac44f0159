// Matches the ranks' records with each other, and keeps those that all concerned have.
#pragma once

#include <algorithm>
#include <deque>

#include "psbench/bench/traces/traced_collective.h"

namespace psbench::bench {

struct AlignedRecord {
  const TraceRecord* record = nullptr;
  std::size_t group = 0;
  std::size_t collective = 0;  ///< For a collective, this is an index of Alignment::collectives.
  std::uint32_t peer = 0;      ///< For a send or a receive, this is a position in the group.
};

struct Alignment {
  /// Adds what it left out to the job's notes.
  explicit Alignment(TracedJob& job);

  std::deque<TracedCollective> collectives;
  std::map<std::uint32_t, std::vector<AlignedRecord>> by_rank;
};

inline std::uint32_t position_in(const RankList& members, std::uint64_t rank) {
  return std::ranges::find(members, rank) - members.begin();
}

}  // namespace psbench::bench
