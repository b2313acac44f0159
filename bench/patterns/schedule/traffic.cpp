#include "psbench/bench/patterns/schedule/traffic.h"

#include <bit>
#include <cmath>
#include <set>
#include <tuple>

#include "psbench/bench/patterns/schedule/participant.h"
#include "psbench/kernels/test_values.h"

namespace psbench::bench {
namespace {

using CountsByOperation = std::map<std::uint32_t, double>;

CountsByOperation counts_in_mean_step(const Sequence& sequence, std::uint64_t steps) {
  if (steps == 0 || sequence.steps() == 1) steps = sequence.steps();
  CountsByOperation counts;
  for (std::size_t step = 0; step < std::min(sequence.steps(), steps); ++step) {
    const std::uint64_t runs = (steps - step + sequence.steps() - 1) / sequence.steps();
    for (std::uint32_t i = sequence.step_bounds[step]; i < sequence.step_bounds[step + 1]; ++i)
      counts[sequence.operations[i]] += static_cast<double>(runs);
  }
  for (auto& [operation, count] : counts) count /= static_cast<double>(steps);
  return counts;
}

void add_traffic(const Participant& rank, double count, RankTraffic& sum) {
  const ScheduledOperation& operation = rank.operation();
  double egress = 0;
  double ingress = 0;
  for (const PeerTransfer& transfer : rank.transfers()) {
    const double bytes = count * static_cast<double>(transfer.words * kernels::kWordBytes);
    if (!transfer.within_host) {
      (transfer.sends ? egress : ingress) += bytes;
    } else if (transfer.sends) {
      sum.within_host_bytes += bytes;
    }
  }
  sum.sent_bytes += egress;
  if (operation.kind != OperationKind::Send) sum.blocking_bytes += std::max(egress, ingress);
  if (operation.kind == OperationKind::Compute) sum.compute_seconds += count * operation.seconds();
  if (operation.kind == OperationKind::Receive) return;
  sum.count += count;
  sum.buffer_bytes += count * static_cast<double>(operation.bytes);
}

}  // namespace

TimeTotals::TimeTotals(const Schedule& schedule) {
  // More rows than this for one kind of operation would hide the rest of the table.
  constexpr std::size_t kMostSizes = 64;
  const auto kind_of = [](const ScheduledOperation& operation) {
    return std::pair(operation.groups,
                     is_point_to_point(operation.kind) ? OperationKind::Send : operation.kind);
  };
  std::map<std::pair<std::uint32_t, OperationKind>, std::set<std::uint64_t>> sizes;
  for (const ScheduledOperation& operation : schedule.operations)
    sizes[kind_of(operation)].insert(operation.bytes);
  const bool has_requests = schedule.sequence_of(0).steps() > 1;
  std::map<std::tuple<std::pair<std::uint32_t, OperationKind>, std::uint64_t>, std::uint32_t> known;
  for (const ScheduledOperation& operation : schedule.operations) {
    if (operation.kind >= OperationKind::Compute) {
      of_operation.push_back(operation.kind == OperationKind::Compute ? kCompute : kUncounted);
      continue;
    }
    const std::uint64_t size = sizes[kind_of(operation)].size() > kMostSizes
                                   ? std::bit_width(operation.bytes)
                                   : operation.bytes;
    const auto [total, is_new] =
        known.try_emplace({kind_of(operation), has_requests ? 0 : size}, count);
    count += is_new ? 1 : 0;
    of_operation.push_back(total->second);
  }
}

std::vector<TrafficByTotal> traffic_by_rank(const Schedule& schedule, Reduction reduction,
                                            std::uint64_t steps) {
  const TimeTotals totals(schedule);
  std::vector<CountsByOperation> counts;
  for (const Sequence& sequence : schedule.sequences)
    counts.push_back(counts_in_mean_step(sequence, steps));
  std::vector<TrafficByTotal> by_rank(schedule.ranks);
  for (std::uint32_t rank = 0; rank < schedule.ranks; ++rank) {
    for (const auto& [operation, count] : counts[schedule.sequence_of_rank[rank]]) {
      RankTraffic& sum = by_rank[rank]
                             .try_emplace(totals.of_operation[operation], RankTraffic{operation})
                             .first->second;
      if (schedule.operations[operation].bytes > schedule.operations[sum.operation].bytes)
        sum.operation = operation;
      add_traffic({schedule, operation, rank, reduction}, count, sum);
    }
  }
  return by_rank;
}

std::vector<std::uint64_t> sent_bytes_by_rank(const Schedule& schedule, Reduction reduction,
                                              std::uint64_t steps) {
  std::vector<std::uint64_t> by_rank;
  for (const TrafficByTotal& traffic : traffic_by_rank(schedule, reduction, steps)) {
    double bytes = 0;
    for (const auto& [total, each] : traffic) bytes += each.sent_bytes;
    by_rank.push_back(std::llround(bytes));
  }
  return by_rank;
}

}  // namespace psbench::bench
