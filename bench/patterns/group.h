#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

/// Tasks that communicate with each other, as one task sees them. A member's position is its rank.
class Group {
 public:
  Group(std::vector<TaskId> members, TaskId self)
      : members_(std::move(members)), rank_(std::ranges::find(members_, self) - members_.begin()) {}

  [[nodiscard]] std::uint32_t size() const { return members_.size(); }
  [[nodiscard]] TaskId operator[](std::uint32_t rank) const { return members_.at(rank); }
  /// The task's own rank, which is size() if it is not a member.
  [[nodiscard]] std::uint32_t rank() const { return rank_; }

  /// The ranks at this distance around the ring, which may be up to size().
  [[nodiscard]] std::uint32_t after(std::uint32_t hops) const { return (rank_ + hops) % size(); }
  [[nodiscard]] std::uint32_t before(std::uint32_t hops) const { return after(size() - hops); }

  /// The task's own part, if the group is split into parts of `count` ranks that are `stride`
  /// apart.
  [[nodiscard]] Group split(std::uint32_t count, std::uint32_t stride) const {
    const std::uint32_t first = rank_ - rank_ / stride % count * stride;
    std::vector<TaskId> part;
    for (std::uint32_t i = 0; i < count; ++i) part.push_back(members_.at(first + i * stride));
    return {std::move(part), members_.at(rank_)};
  }

 private:
  std::vector<TaskId> members_;
  std::uint32_t rank_;
};

}  // namespace psbench::bench
