#include "psbench/bench/traces/traced_collective.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

// A trace may have only the part that one rank gives or gets.
std::uint64_t whole_buffer(const TraceRecord& record, std::uint64_t members) {
  const std::uint64_t in = record.input_bytes;
  const std::uint64_t out = record.output_bytes;
  switch (record.kind) {
    case OperationKind::Barrier:
      return 0;
    case OperationKind::AllGather:
    case OperationKind::Gather:
      return out > in ? out : in * members;
    case OperationKind::ReduceScatter:
    case OperationKind::Scatter:
      return in > out ? in : out * members;
    default:
      return std::max(in, out);
  }
}

void check_agreement(const TracedCollective& records, const JobGroup& group) {
  const auto& [first_position, first] = *records.begin();
  const bool has_one_size = first->kind == OperationKind::AllReduce ||
                            first->kind == OperationKind::Broadcast ||
                            first->kind == OperationKind::Reduce;
  const std::size_t members = group.members.size();
  if (first->kind == OperationKind::AllGather && records.size() == members &&
      std::ranges::all_of(records, [&](const auto& each) {
        return each.second->input_bytes > 0 &&
               each.second->output_bytes >= (members + 1) * each.second->input_bytes;
      })) {
    throw UsageError(fmt::format(
        "{} gathers from more than the {} ranks whose traces are here; add the other ranks' traces",
        describe_record(*first, group), members));
  }
  for (const auto& [position, other] : records) {
    if (other->kind == first->kind &&
        (!has_one_size || whole_buffer(*other, members) == whole_buffer(*first, members)))
      continue;
    throw UsageError(fmt::format(
        "it would deadlock: rank {} has {} with {} bytes, where rank {} has {} with {}; either the "
        "job hung there, or the traces are of different steps",
        group.members[first_position], describe_record(*first, group),
        whole_buffer(*first, members), group.members[position], describe_record(*other, group),
        whole_buffer(*other, members)));
  }
}

std::uint32_t root_of(const TracedCollective& records, std::set<std::string>& notes) {
  for (const auto& [position, record] : records) {
    if (record->peer) return std::min<std::uint64_t>(*record->peer, UINT32_MAX);
    if ((record->kind == OperationKind::Gather && record->output_bytes > record->input_bytes) ||
        (record->kind == OperationKind::Scatter && record->input_bytes > record->output_bytes))
      return position;
  }
  notes.insert(fmt::format("the trace has no root for a {}, so the group's first rank is taken",
                           name_of(records.begin()->second->kind)));
  return 0;
}

// A rank that was not traced gets the mean of the others.
std::vector<double> totals_of(const TracedCollective& records, std::size_t members,
                              std::uint64_t TraceRecord::* bytes) {
  double sum = 0;
  for (const auto& [position, record] : records) sum += static_cast<double>(record->*bytes);
  std::vector<double> totals(members, sum / static_cast<double>(records.size()));
  for (const auto& [position, record] : records)
    totals[position] = static_cast<double>(record->*bytes);
  return totals;
}

void divide_all_to_all(const TracedCollective& records, std::size_t members,
                       ScheduledOperation& operation, std::set<std::string>& notes) {
  const std::vector<double> sent = totals_of(records, members, &TraceRecord::input_bytes);
  const std::vector<double> received = totals_of(records, members, &TraceRecord::output_bytes);
  const auto is_even = [](const auto& sizes) {
    return std::ranges::adjacent_find(sizes, std::not_equal_to()) == sizes.end();
  };
  std::map<std::uint32_t, std::vector<double>> splits;
  bool even = is_even(sent) && is_even(received);
  for (const auto& [position, record] : records) {
    const auto& given = record->splits;
    if (given && given->size() == members) splits[position].assign(given->begin(), given->end());
    if (splits.contains(position)) even = even && is_even(splits[position]);
  }
  const bool all_known = std::ranges::all_of(records, [&](const auto& each) {
    return splits.contains(each.first) || each.second->splits == std::vector<std::uint64_t>{};
  });
  if (!all_known || (!even && records.size() < members)) {
    notes.emplace(
        "where the trace lacks an all-to-all's splits, they are taken to be even, or in proportion "
        "to what each rank received in all");
  }
  operation.bytes = std::llround(sent[0]);
  if (even) return;
  operation.kind = OperationKind::UnevenAllToAll;
  for (std::uint32_t from = 0; from < members; ++from) {
    const std::vector<double>& shares = splits.contains(from) ? splits[from] : received;
    const double sum = std::max(std::reduce(shares.begin(), shares.end()), 1.0);
    std::vector<std::uint64_t>& row = operation.matrix.emplace_back();
    for (const double share : shares) row.push_back(std::llround(sent[from] * share / sum));
  }
}

}  // namespace

std::string describe_record(const TraceRecord& record, const JobGroup& group) {
  const bool is_numbered = record.sequence && is_collective(record.kind);
  return fmt::format("{}{} in {}", name_of(record.kind),
                     is_numbered ? fmt::format(" {}", record.sequence.value_or(0)) : "",
                     group.label);
}

ScheduledOperation merge_records(const TracedCollective& records, const JobGroup& group,
                                 std::set<std::string>& notes) {
  check_agreement(records, group);
  ScheduledOperation operation{.kind = records.begin()->second->kind};
  for (const auto& [position, record] : records)
    operation.bytes = std::max(operation.bytes, whole_buffer(*record, group.members.size()));
  if (has_root(operation.kind)) operation.peer = root_of(records, notes);
  if (operation.kind == OperationKind::AllToAll)
    divide_all_to_all(records, group.members.size(), operation, notes);
  return operation;
}

}  // namespace psbench::bench
