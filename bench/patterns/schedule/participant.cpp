#include "psbench/bench/patterns/schedule/participant.h"

#include <cmath>

#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {
namespace {

bool shared_a_host(std::uint32_t one, std::uint32_t other, Reduction reduction) {
  return one / reduction.job_ranks_per_host == other / reduction.job_ranks_per_host;
}

std::uint64_t scaled_units(std::uint64_t bytes, std::uint64_t unit, Reduction reduction) {
  const std::uint64_t scaled = std::llround(static_cast<double>(bytes) * reduction.scale);
  return std::max<std::uint64_t>((scaled + unit - 1) / unit, 1);
}

}  // namespace

bool is_whole_ring(std::span<const std::uint32_t> group, Reduction reduction) {
  if (reduction.job_ranks_per_host == 1) return group.size() > 1;
  for (std::size_t position = 0; position < group.size(); ++position) {
    if (shared_a_host(group[position], group[(position + 1) % group.size()], reduction))
      return false;
  }
  return true;
}

std::uint64_t words_of(const ScheduledOperation& operation, Reduction reduction) {
  const std::uint64_t unit = std::max(operation.page_bytes, kernels::kWordBytes);
  return scaled_units(operation.bytes, unit, reduction) * (unit / kernels::kWordBytes);
}

std::uint64_t RingShape::segment(std::uint32_t owner) const {
  if (has_root(kind)) return owner == 0 ? words : 0;
  return size_of_part(words, size, owner);
}

Participant::Participant(const Schedule& schedule, std::uint32_t operation, std::uint32_t rank,
                         Reduction reduction)
    : operation_(schedule.operations[operation]),
      group_(schedule.groups[operation_.groups].group_of(rank)),
      position_(schedule.groups[operation_.groups].places[rank].position),
      reduction_(reduction),
      words_(words_of(operation_, reduction)) {}

RingShape Participant::ring() const {
  const auto size = static_cast<std::uint32_t>(group_.size());
  return {operation_.kind, size, (position_ + size - operation_.peer) % size, words_};
}

std::uint64_t Participant::words_between(std::uint32_t from, std::uint32_t to) const {
  switch (operation_.kind) {
    case OperationKind::AllToAll:
      return size_of_part(words_, group_.size(), to);
    case OperationKind::UnevenAllToAll: {
      const std::uint64_t bytes = operation_.matrix[from][to];
      return bytes == 0 ? 0 : scaled_units(bytes, kernels::kWordBytes, reduction_);
    }
    case OperationKind::Gather:
      return to == operation_.peer ? size_of_part(words_, group_.size(), from) : 0;
    default:
      return from == operation_.peer ? size_of_part(words_, group_.size(), to) : 0;
  }
}

std::vector<PeerTransfer> Participant::transfers() const {
  std::vector<PeerTransfer> all;
  const auto size = static_cast<std::uint32_t>(group_.size());
  const auto add = [&](std::uint32_t position, bool sends, std::uint64_t words) {
    const std::uint32_t peer = group_[position % size];
    if (words > 0 && position % size != position_)
      all.push_back({peer, sends, words, shared_a_host(peer, group_[position_], reduction_)});
  };
  if (is_point_to_point(operation_.kind)) {
    add(operation_.peer, operation_.kind == OperationKind::Send, words_);
  } else if (runs_on_a_ring(operation_.kind)) {
    const RingShape shape = ring();
    const auto sent_by = [&](std::uint32_t sender) {
      return shape.reduced_from(sender) + shape.gathered_from(sender);
    };
    add(position_ + 1, true, sent_by(shape.position));
    add(position_ + size - 1, false, sent_by(shape.before(1)));
  } else if (is_collective(operation_.kind)) {
    for (std::uint32_t other = 0; other < size; ++other) {
      add(other, true, words_between(position_, other));
      add(other, false, words_between(other, position_));
    }
  }
  return all;
}

}  // namespace psbench::bench
