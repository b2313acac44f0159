#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "psbench/bench/patterns/schedule/replay.h"
#include "psbench/bench/patterns/schedule/schedule.h"

namespace psbench::bench {

/// Whether no two neighbours in the group's ring shared a host, so that every hop is sent.
bool is_whole_ring(std::span<const std::uint32_t> group, Reduction reduction);
/// Returns the operation's buffer after scaling, which keeps whole pages and at least one word.
std::uint64_t words_of(const ScheduledOperation& operation, Reduction reduction);

/// A collective on a ring, as one member sees it. Positions count from the root.
struct RingShape {
  OperationKind kind = OperationKind::AllReduce;
  std::uint32_t size = 0;
  std::uint32_t position = 0;
  std::uint64_t words = 0;

  [[nodiscard]] bool reduces() const {
    return kind != OperationKind::AllGather && kind != OperationKind::Broadcast;
  }
  [[nodiscard]] bool gathers() const {
    return kind != OperationKind::ReduceScatter && kind != OperationKind::Reduce;
  }
  [[nodiscard]] std::uint32_t before(std::uint32_t hops) const {
    return (position + size - hops % size) % size;
  }
  /// Returns the size of the segment that this position owns. A root owns the whole buffer.
  [[nodiscard]] std::uint64_t segment(std::uint32_t owner) const;
  /// Both return what a position sends to the next in one phase.
  [[nodiscard]] std::uint64_t reduced_from(std::uint32_t sender) const {
    return reduces() ? words - segment(sender) : 0;
  }
  [[nodiscard]] std::uint64_t gathered_from(std::uint32_t sender) const {
    return gathers() ? words - segment((sender + 1) % size) : 0;
  }
};

/// What one rank sends to one peer in an operation, or receives from it.
struct PeerTransfer {
  std::uint32_t peer = 0;
  bool sends = false;
  std::uint64_t words = 0;
  bool within_host = false;  ///< The two shared a host in the real job, so it is not sent.
};

/// One rank's part in one operation. The schedule must outlive it.
class Participant {
 public:
  Participant(const Schedule& schedule, std::uint32_t operation, std::uint32_t rank,
              Reduction reduction);

  [[nodiscard]] const ScheduledOperation& operation() const { return operation_; }
  [[nodiscard]] std::span<const std::uint32_t> group() const { return group_; }
  [[nodiscard]] std::uint32_t position() const { return position_; }
  /// Whether the operation runs as a ring. Otherwise each of its transfers is independent.
  [[nodiscard]] bool is_on_ring() const {
    return runs_on_a_ring(operation_.kind) && is_whole_ring(group_, reduction_);
  }
  [[nodiscard]] RingShape ring() const;
  /// None of them is empty.
  [[nodiscard]] std::vector<PeerTransfer> transfers() const;

 private:
  [[nodiscard]] std::uint64_t words_between(std::uint32_t from, std::uint32_t to) const;

  const ScheduledOperation& operation_;
  std::span<const std::uint32_t> group_;
  std::uint32_t position_;
  Reduction reduction_;
  std::uint64_t words_;
};

}  // namespace psbench::bench
