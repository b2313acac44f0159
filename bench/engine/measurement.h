#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "psbench/bench/engine/progress_curve.h"
#include "psbench/bench/engine/timeline.h"
#include "psbench/results/analysis/histogram.h"

namespace psbench::bench {

struct LinkMeasurement {
  double seconds = 0;          ///< The time from the common start to the link's last operation.
  double blocked_seconds = 0;  ///< See LinkTotals::blocked.
  std::uint64_t received_bytes = 0;
  std::uint64_t rounds = 0;
  /// It is set where the link receives, if a rate is wanted for a part of the run.
  std::optional<ProgressCurve> progress;
  PSBENCH_FIELDS(seconds, blocked_seconds, received_bytes, rounds, progress)
};

/// What a task's timed rounds took. Seconds are summed over its threads.
struct Measurement {
  std::vector<LinkMeasurement> links;
  double thread_seconds = 0;
  double adding_seconds = 0;
  double verifying_seconds = 0;
  double waiting_seconds = 0;
  double cpu_seconds = 0;
  std::uint64_t received_chunks = 0;
  results::Histogram::Sparse latency;
  /// The next two describe the slowest link that times operations.
  std::optional<double> stalled_share;
  std::optional<double> shortest_operation_us;
  std::vector<LinkTrace> traces;  ///< One for each link, if any operations were traced.
  /// The next three describe an open loop. See LinkTotals.
  results::Histogram::Sparse lateness;
  double backlog_seconds = 0;
  bool fell_behind = false;
  std::vector<double> counted_seconds;  ///< The totals of step::CountTime, in the mean round.
  PSBENCH_FIELDS(links, thread_seconds, adding_seconds, verifying_seconds, waiting_seconds,
                 cpu_seconds, received_chunks, latency, stalled_share, shortest_operation_us,
                 traces, lateness, backlog_seconds, fell_behind, counted_seconds)
};

}  // namespace psbench::bench
