// A job's communication: groups of ranks, and a sequence of operations for each rank.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace psbench::bench {

enum class OperationKind : std::uint8_t {
  AllReduce,
  ReduceScatter,
  AllGather,
  Broadcast,
  Reduce,
  Barrier,
  AllToAll,
  UnevenAllToAll,
  Gather,
  Scatter,
  Send,  ///< The rank goes on at once, and waits for its sends only at the end of the step.
  Receive,
  Compute,
  Request,  ///< It begins a step of its own, which is due at a given time.
};

const char* name_of(OperationKind kind);
std::vector<std::string> operation_names();
/// Also knows other spellings, such as all_reduce and PyTorch's _all_gather_base.
std::optional<OperationKind> operation_named(std::string_view name);
/// Knows the element types of C, NumPy and PyTorch.
std::optional<std::uint64_t> bytes_of_element(std::string_view type);

constexpr bool is_collective(OperationKind kind) { return kind < OperationKind::Send; }
constexpr bool runs_on_a_ring(OperationKind kind) { return kind <= OperationKind::Barrier; }
constexpr bool is_point_to_point(OperationKind kind) {
  return kind == OperationKind::Send || kind == OperationKind::Receive;
}
constexpr bool has_root(OperationKind kind) {
  return kind == OperationKind::Broadcast || kind == OperationKind::Reduce ||
         kind == OperationKind::Gather || kind == OperationKind::Scatter;
}

using RankList = std::vector<std::uint32_t>;
/// The bytes from each row's member of a group to each column's.
using ByteMatrix = std::vector<std::vector<std::uint64_t>>;

struct ScheduledOperation {
  OperationKind kind = OperationKind::Barrier;
  std::uint32_t groups = 0;  ///< An index of Schedule::groups.
  /// The whole buffer, as nccl-tests counts it. With a matrix, it is the mean of the rows' sums.
  std::uint64_t bytes = 0;
  std::uint32_t peer = 0;        ///< The root or the peer, by its position in the group.
  std::uint64_t page_bytes = 0;  ///< If it is not 0, a send consists of scattered pages.
  std::uint64_t nanoseconds = 0;
  ByteMatrix matrix;

  auto operator<=>(const ScheduledOperation&) const = default;
  [[nodiscard]] double seconds() const { return static_cast<double>(nanoseconds) / 1e9; }
};

/// Disjoint groups under one name, such as a job's tensor-parallel groups. An operation runs in the
/// group of the rank that performs it.
struct NamedGroups {
  static constexpr std::uint32_t kNoGroup = UINT32_MAX;
  struct Place {
    std::uint32_t group = kNoGroup;
    std::uint32_t position = 0;
  };

  std::string name;
  std::vector<RankList> members;
  std::vector<Place> places;  ///< There is one for each rank of the job.

  [[nodiscard]] std::span<const std::uint32_t> group_of(std::uint32_t rank) const {
    return members.at(places.at(rank).group);
  }
  /// Reports add up the groups whose names agree up to a dot.
  [[nodiscard]] std::string label() const { return name.substr(0, name.find('.')); }
};

/// What one or more ranks do. Both lists hold indexes of Schedule::operations.
struct Sequence {
  std::vector<std::uint32_t> operations;
  std::vector<std::uint32_t> distinct;  ///< These ascend.
  /// Where each step begins, and where the last ends. Only requests make several steps.
  std::vector<std::uint32_t> step_bounds;

  [[nodiscard]] std::size_t steps() const { return step_bounds.size() - 1; }
};

/// A ScheduleBuilder makes it. Each different operation and sequence is stored once.
struct Schedule {
  static constexpr std::uint32_t kMostRanks = 1024;

  std::uint32_t ranks = 0;
  std::uint32_t job_steps = 1;      ///< How many of the real job's steps one pass holds.
  std::vector<NamedGroups> groups;  ///< The first is "all".
  std::vector<ScheduledOperation> operations;
  std::vector<Sequence> sequences;
  std::vector<std::uint32_t> sequence_of_rank;

  [[nodiscard]] const Sequence& sequence_of(std::uint32_t rank) const {
    return sequences[sequence_of_rank[rank]];
  }
  /// Returns the time at which each request is due. It is empty if there are none.
  [[nodiscard]] std::vector<double> request_times() const;
  /// Gives such as "operation 7 of rank 2 (allreduce 4MiB group=tp)". It counts from 1.
  [[nodiscard]] std::string describe(std::uint32_t rank, std::size_t position) const;
};

}  // namespace psbench::bench
