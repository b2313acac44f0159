// Adds up a schedule's traffic, by rank and by kind of operation.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "psbench/bench/patterns/schedule/replay.h"
#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {

/// Assigns each operation to one of the totals in which a rank adds up its time. Operations share a
/// total if they have the same groups, kind and size, or a similar size where there are many.
struct TimeTotals {
  static constexpr std::uint32_t kUncounted = 0;
  static constexpr std::uint32_t kCompute = 1;
  /// A send's own total is counted by its link, which leaves out the wait for the peer. The rank
  /// counts its time in receives, and its wait for its sends at the end of a step, in these two.
  static constexpr std::uint32_t kReceives = 2;
  static constexpr std::uint32_t kLastSends = 3;

  explicit TimeTotals(const Schedule& schedule);

  std::vector<std::uint32_t> of_operation;
  std::uint32_t count = kLastSends + 1;
};

/// One rank's traffic in the operations of one total, in the mean step.
struct RankTraffic {
  std::uint32_t operation = 0;  ///< The largest of those operations.
  double count = 0;             ///< Receives are not counted.
  double buffer_bytes = 0;
  double sent_bytes = 0;
  double within_host_bytes = 0;
  /// The sum over the operations of their egress or their ingress, whichever is larger. It leaves
  /// out sends, which overlap with what follows them.
  double blocking_bytes = 0;
  double compute_seconds = 0;
};
/// The key is the index of a total.
using TrafficByTotal = std::map<std::uint32_t, RankTraffic>;

/// Returns an entry for each rank, for the mean of the first `steps` steps. 0 takes each step once.
std::vector<TrafficByTotal> traffic_by_rank(const Schedule& schedule, Reduction reduction,
                                            std::uint64_t steps = 0);
std::vector<std::uint64_t> sent_bytes_by_rank(const Schedule& schedule, Reduction reduction,
                                              std::uint64_t steps = 0);

}  // namespace psbench::bench
