#include "psbench/bench/patterns/schedule/schedule_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

void check_sizes(ScheduledOperation& operation) {
  const auto check = [](std::uint64_t bytes) {
    if (bytes > ScheduleBuilder::kMostBytes)
      throw UsageError("an operation may have at most 1 TB; split it, or make it smaller");
  };
  std::uint64_t sum = 0;
  for (const std::vector<std::uint64_t>& row : operation.matrix) {
    if (row.size() != operation.matrix.size())
      throw UsageError("the matrix is not square; give each member a row, with a size for each");
    std::ranges::for_each(row, check);
    sum += std::reduce(row.begin(), row.end());
  }
  if (!operation.matrix.empty()) operation.bytes = sum / operation.matrix.size();
  check(operation.bytes);
  check(operation.page_bytes);
}

Sequence indexed(std::vector<std::uint32_t> operations, const Schedule& schedule) {
  Sequence sequence{.operations = operations, .step_bounds = {0}};
  for (std::uint32_t position = 1; position < operations.size(); ++position) {
    if (schedule.operations[operations[position]].kind == OperationKind::Request)
      sequence.step_bounds.push_back(position);
  }
  sequence.step_bounds.push_back(operations.size());
  std::ranges::sort(operations);
  sequence.distinct.assign(operations.begin(), std::unique(operations.begin(), operations.end()));
  return sequence;
}

}  // namespace

ScheduleBuilder::ScheduleBuilder(std::uint64_t ranks) {
  if (ranks < 2 || ranks > Schedule::kMostRanks) {
    throw UsageError(fmt::format("a job needs from 2 to {} ranks, and this one has {}",
                                 Schedule::kMostRanks, ranks));
  }
  schedule_ = {.ranks = static_cast<std::uint32_t>(ranks),
               .sequences = {{}},
               .sequence_of_rank = std::vector<std::uint32_t>(ranks)};
  ranks_in_sequence_ = {schedule_.ranks};
  add_groups("all", {ranks_from(0, ranks)});
  select(ranks_from(0, ranks));
}

std::uint32_t ScheduleBuilder::add_groups(const std::string& name, std::vector<RankList> members) {
  constexpr std::size_t kMostNames = 4096;
  if (std::ranges::count(schedule_.groups, name, &NamedGroups::name) > 0)
    throw UsageError(fmt::format("there is a group '{}' already; choose another name", name));
  if (schedule_.groups.size() == kMostNames)
    throw UsageError(fmt::format("there are more than {} names of groups; use fewer", kMostNames));
  NamedGroups groups{name, std::move(members), std::vector<NamedGroups::Place>(schedule_.ranks)};
  for (std::uint32_t group = 0; group < groups.members.size(); ++group) {
    for (std::uint32_t position = 0; const std::uint32_t rank : groups.members[group]) {
      if (groups.places.at(rank).group != NamedGroups::kNoGroup) {
        throw UsageError(fmt::format(
            "rank {} is in '{}' twice; give groups that overlap different names", rank, name));
      }
      groups.places[rank] = {group, position++};
    }
  }
  schedule_.groups.push_back(std::move(groups));
  return schedule_.groups.size() - 1;
}

void ScheduleBuilder::select(const RankList& ranks) {
  if (ranks == selected_ranks_) return;
  std::map<std::uint32_t, RankList> by_sequence;
  for (const std::uint32_t rank : ranks)
    by_sequence[schedule_.sequence_of_rank.at(rank)].push_back(rank);
  selected_ranks_ = ranks;
  selected_sequences_.clear();
  selected_sizes_.clear();
  for (const auto& [shared, chosen] : by_sequence) {
    if (chosen.size() == ranks_in_sequence_[shared]) {
      selected_sequences_.push_back(shared);
      continue;
    }
    count_operations(schedule_.sequences[shared].operations.size());
    selected_sequences_.push_back(schedule_.sequences.size());
    schedule_.sequences.push_back(schedule_.sequences[shared]);
    ranks_in_sequence_[shared] -= chosen.size();
    ranks_in_sequence_.push_back(chosen.size());
    for (const std::uint32_t rank : chosen)
      schedule_.sequence_of_rank[rank] = selected_sequences_.back();
  }
}

std::uint32_t ScheduleBuilder::add(ScheduledOperation operation) {
  check_sizes(operation);
  const auto [known, is_new] = index_of_.try_emplace(operation, schedule_.operations.size());
  if (is_new) schedule_.operations.push_back(std::move(operation));
  add_again(known->second);
  return known->second;
}

void ScheduleBuilder::add_again(std::uint32_t operation) {
  check_fits_selection(schedule_.operations[operation]);
  count_operations(selected_sequences_.size());
  for (const std::uint32_t sequence : selected_sequences_)
    schedule_.sequences[sequence].operations.push_back(operation);
}

void ScheduleBuilder::check_fits_selection(const ScheduledOperation& operation) {
  const NamedGroups& groups = schedule_.groups.at(operation.groups);
  const auto [sizes, is_new] = selected_sizes_.try_emplace(operation.groups);
  auto& [least, most] = sizes->second;
  for (std::size_t i = 0; is_new && i < selected_ranks_.size(); ++i) {
    const std::uint32_t rank = selected_ranks_[i];
    if (groups.places[rank].group == NamedGroups::kNoGroup) {
      throw UsageError(fmt::format("rank {} is in no group '{}'; add it to one, or leave it out",
                                   rank, groups.name));
    }
    least = std::min(least, groups.group_of(rank).size());
    most = std::max(most, groups.group_of(rank).size());
  }
  if (operation.peer >= least) {
    throw UsageError(fmt::format("the group '{}' has no member {}; its {} are numbered from 0",
                                 groups.name, operation.peer, least));
  }
  if (const std::size_t rows = operation.matrix.size();
      operation.kind == OperationKind::UnevenAllToAll && (rows != least || rows != most)) {
    throw UsageError(fmt::format("the matrix has {} rows, and a group '{}' has {} members", rows,
                                 groups.name, rows != least ? least : most));
  }
}

void ScheduleBuilder::count_operations(std::uint64_t more) {
  stored_operations_ += more;
  if (stored_operations_ <= kMostOperations) return;
  throw UsageError(fmt::format(
      "there are more than {} operations, even if ranks that do the same count once; use fewer "
      "steps or micro-batches",
      kMostOperations));
}

Schedule ScheduleBuilder::finish() && {
  const std::vector<Sequence> unmerged = std::exchange(schedule_.sequences, {});
  std::map<std::vector<std::uint32_t>, std::uint32_t> by_operations;
  std::map<std::uint32_t, std::uint32_t> merged;
  for (std::uint32_t& sequence : schedule_.sequence_of_rank) {
    if (!merged.contains(sequence)) {
      const std::vector<std::uint32_t>& operations = unmerged[sequence].operations;
      const auto [known, is_new] = by_operations.try_emplace(operations, by_operations.size());
      if (is_new) schedule_.sequences.push_back(indexed(operations, schedule_));
      merged[sequence] = known->second;
    }
    sequence = merged[sequence];
  }
  return std::move(schedule_);
}

std::vector<RankList> strided_groups(std::uint32_t ranks, std::uint32_t size,
                                     std::uint32_t stride) {
  std::vector<RankList> groups(ranks / size);
  for (std::uint32_t rank = 0; rank < ranks; ++rank)
    groups[rank / (size * stride) * stride + rank % stride].push_back(rank);
  return groups;
}

RankList ranks_from(std::uint32_t first, std::uint32_t count) {
  RankList ranks(count);
  std::iota(ranks.begin(), ranks.end(), first);
  return ranks;
}

}  // namespace psbench::bench
