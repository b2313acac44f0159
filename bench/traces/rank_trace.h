// What one rank's trace says, whatever its format.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {

struct TraceRecord {
  OperationKind kind = OperationKind::Barrier;
  std::string group;
  std::optional<std::uint64_t> sequence;  ///< The collective's number within its group.
  /// Either is 0 if the trace lacks it. One of an all-gather's or a reduce-scatter's is a part.
  std::uint64_t input_bytes = 0;
  std::uint64_t output_bytes = 0;
  std::optional<std::uint64_t> peer;  ///< The root or the peer.
  bool peer_is_global = false;        ///< Otherwise it is a position in the group.
  /// The proportions in which an all-to-all divides its input. An empty list means equal parts.
  std::optional<std::vector<std::uint64_t>> splits;
  double time = 0;
  std::size_t place_in_file = 0;  ///< It orders records of the same time.
};

struct TraceGroup {
  std::string description;
  RankList ranks;          ///< It is empty if the trace does not list them.
  std::uint64_t size = 0;  ///< It is 0 if the trace does not state it.
};

/// PyTorch describes the group of all ranks so.
constexpr const char* kDefaultGroup = "default_pg";

struct RankTrace {
  std::string file;
  std::optional<std::uint32_t> rank;
  std::uint32_t world_size = 0;
  std::uint32_t steps = 0;  ///< It is 0 if the trace does not mark them.
  std::map<std::string, TraceGroup> groups;
  std::vector<TraceRecord> records;
  std::set<std::string> notes;
};

}  // namespace psbench::bench
