#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "psbench/bench/engine/timeline.h"
#include "psbench/results/analysis/histogram.h"

namespace psbench::bench {

/// What a task's timed rounds took. Seconds are summed over its threads.
struct Measurement {
  std::vector<double> link_seconds;  ///< From the common start to each link's last operation.
  double thread_seconds = 0;
  double adding_seconds = 0;
  double verifying_seconds = 0;
  double waiting_seconds = 0;
  double cpu_seconds = 0;
  std::vector<std::uint64_t> link_received_bytes;
  std::uint64_t received_chunks = 0;
  results::Histogram::Sparse latency;
  std::optional<double>
      stalled_share;              ///< This is the slowest link's, of those that time operations.
  std::vector<LinkTrace> traces;  ///< One for each link, if any operations were traced.
  PSBENCH_FIELDS(link_seconds, thread_seconds, adding_seconds, verifying_seconds, waiting_seconds,
                 cpu_seconds, link_received_bytes, received_chunks, latency, stalled_share, traces)
};

}  // namespace psbench::bench
