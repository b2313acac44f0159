// The figures of a case that runs a schedule. docs/reference/results.md defines each key.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::results {

/// One kind of operation in a step. Its bytes are the real job's, before --scale.
struct ScheduleRow {
  std::string group;
  std::string operation;
  std::uint32_t ranks = 0;                 ///< The size of a group.
  std::uint64_t bytes = 0;                 ///< The whole buffer, or the mean of several sizes.
  std::optional<std::uint64_t> max_bytes;  ///< It is set if the sizes differ.
  std::uint64_t count = 0;                 ///< The most for any one rank.
  std::uint32_t all_ranks = 0;             ///< The ranks that do it, in all groups.
  /// The next three are means over those ranks, for a whole step.
  std::uint64_t buffer_bytes = 0;
  std::uint64_t sent_bytes = 0;
  std::uint64_t within_host_bytes = 0;
  double least_seconds = 0;  ///< The busiest rank's link needs this long.
  std::optional<double> seconds;
  PSBENCH_FIELDS(group, operation, ranks, bytes, max_bytes, count, all_ranks, buffer_bytes,
                 sent_bytes, within_host_bytes, least_seconds, seconds)
};

/// What one launch measured of the mean step.
struct StepTimes {
  double seconds = 0;
  double communication_seconds = 0;
  double waiting_seconds = 0;
  std::vector<double> row_seconds;
  /// For each rank, this sums how long its transfers in both directions were held up.
  std::vector<double> blocked_seconds;
  PSBENCH_FIELDS(seconds, communication_seconds, waiting_seconds, row_seconds, blocked_seconds)
};

struct JobStep {
  std::string checksum;         ///< It tells a changed schedule from the old one.
  std::uint32_t job_steps = 1;  ///< How many of the real job's steps one step holds.
  bool is_request = false;
  double scale = 1;
  double link_mb_per_s = 0;
  double least_seconds = 0;    ///< The job's traffic needs this long at that rate.
  double compute_seconds = 0;  ///< The compute gaps alone would take this long.
  std::optional<double> real_seconds;
  /// The rest is set after a run.
  std::optional<double> seconds;
  std::optional<double> communication_seconds;
  /// How long the mean rank waited for sends that had not begun, as in a pipeline's bubble.
  std::optional<double> waiting_seconds;
  std::optional<double> share_of_real;
  std::optional<std::string> slowest_rank;
  std::optional<double> slowest_factor;  ///< Its blocked time over the median rank's.
  PSBENCH_FIELDS(checksum, job_steps, is_request, scale, link_mb_per_s, least_seconds,
                 compute_seconds, real_seconds, seconds, communication_seconds, waiting_seconds,
                 share_of_real, slowest_rank, slowest_factor)
};

}  // namespace psbench::results
