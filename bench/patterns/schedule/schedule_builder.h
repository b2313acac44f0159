#pragma once

#include <map>
#include <string>
#include <vector>

#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {

/// Appends operations to the sequences of the selected ranks. Ranks share a sequence for as long as
/// they do the same. Its methods throw UsageError.
class ScheduleBuilder {
 public:
  static constexpr std::uint64_t kMostBytes = 1'000'000'000'000;
  static constexpr std::uint64_t kMostOperations = 4'000'000;

  /// All ranks are selected at first.
  explicit ScheduleBuilder(std::uint64_t ranks);

  [[nodiscard]] const Schedule& so_far() const { return schedule_; }
  void set_job_steps(std::uint32_t steps) { schedule_.job_steps = steps; }

  /// Returns the index by which operations refer to these groups.
  std::uint32_t add_groups(const std::string& name, std::vector<RankList> members);
  void select(const RankList& ranks);
  /// Returns the operation's index, with which add_again() is faster.
  std::uint32_t add(ScheduledOperation operation);
  void add_again(std::uint32_t operation);

  Schedule finish() &&;

 private:
  struct GroupSizes {
    std::size_t least = SIZE_MAX;
    std::size_t most = 0;
  };

  void check_fits_selection(const ScheduledOperation& operation);
  void count_operations(std::uint64_t more);

  Schedule schedule_;
  std::map<ScheduledOperation, std::uint32_t> index_of_;
  std::vector<std::uint32_t> ranks_in_sequence_;
  std::uint64_t stored_operations_ = 0;
  RankList selected_ranks_;
  std::vector<std::uint32_t> selected_sequences_;
  std::map<std::uint32_t, GroupSizes> selected_sizes_;
};

/// Splits all ranks into groups of `size` ranks that are `stride` apart.
std::vector<RankList> strided_groups(std::uint32_t ranks, std::uint32_t size, std::uint32_t stride);
RankList ranks_from(std::uint32_t first, std::uint32_t count);

}  // namespace psbench::bench
