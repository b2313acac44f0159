#include "psbench/bench/traces/trace_schedule.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/traces/alignment.h"

namespace psbench::bench {
namespace {

// Groups with one label share a name as long as they are disjoint. Returns each group's index.
std::vector<std::uint32_t> name_groups(const std::vector<JobGroup>& groups,
                                       ScheduleBuilder& builder) {
  struct Named {
    std::string label;
    std::vector<RankList> members;
    std::set<std::uint32_t> ranks;
  };
  std::vector<Named> names;
  std::vector<std::uint32_t> indexes;
  for (const JobGroup& group : groups) {
    const auto has_room = [&](const Named& named) {
      return named.label == group.label && group.alike.size() == 1 &&
             std::ranges::none_of(group.members,
                                  [&](auto rank) { return named.ranks.contains(rank); });
    };
    auto named = std::ranges::find_if(names, has_room);
    if (named == names.end()) named = names.insert(names.end(), {group.label});
    for (const RankList& members : group.alike) {
      named->members.push_back(members);
      named->ranks.insert(members.begin(), members.end());
    }
    indexes.push_back(1 + (named - names.begin()));
  }
  std::map<std::string, int> uses{{builder.so_far().groups.front().name, 1}};
  for (Named& named : names) {
    const std::string label = named.label.empty() ? "group" : named.label;
    const int use = ++uses[label];
    builder.add_groups(use == 1 ? label : fmt::format("{}.{}", label, use),
                       std::move(named.members));
  }
  return indexes;
}

// Puts the records of all ranks in one order that keeps each rank's own. Ranks that were not traced
// then take their parts in that order, which cannot deadlock.
class TraceScheduler {
 public:
  explicit TraceScheduler(TracedJob& job)
      : job_(job), aligned_(job), builder_(job.ranks), names_(name_groups(job.groups, builder_)) {}

  Schedule run() && {
    for (const auto& [rank, records] : aligned_.by_rank) runnable_.push_back(rank);
    do {
      while (!runnable_.empty()) {
        const std::uint32_t rank = runnable_.back();
        runnable_.pop_back();
        while (current(rank) != nullptr && take(rank, *current(rank))) ++positions_[rank];
      }
    } while (postpone_a_receive());
    append_stuck_records();
    builder_.set_job_steps(std::max(job_.trace_of_rank.begin()->second->steps, 1U));
    return std::move(builder_).finish();
  }

 private:
  // The sends from one rank to another, of which the receiver takes the oldest first.
  struct Channel {
    std::deque<ScheduledOperation> receives;
    std::size_t postponed = 0;
    bool awaited = false;
  };

  const AlignedRecord* current(std::uint32_t rank) {
    const std::vector<AlignedRecord>& records = aligned_.by_rank.at(rank);
    return positions_[rank] < records.size() ? &records[positions_[rank]] : nullptr;
  }

  void append(const RankList& ranks, ScheduledOperation operation) {
    builder_.select(ranks);
    builder_.add(std::move(operation));
  }

  ScheduledOperation collective_of(const AlignedRecord& each) {
    ScheduledOperation operation =
        merge_records(aligned_.collectives[each.collective], job_.groups[each.group], job_.notes);
    operation.groups = names_[each.group];
    return operation;
  }

  // Returns false if the rank has to wait.
  bool take(std::uint32_t rank, const AlignedRecord& each) {
    if (!is_collective(each.record->kind)) return take_transfer(rank, each);
    RankList& arrived = arrived_[each.collective];
    if (arrived.size() + 1 < aligned_.collectives[each.collective].size()) {
      arrived.push_back(rank);
      return false;
    }
    RankList ranks;
    for (const RankList& members : job_.groups[each.group].alike)
      ranks.insert(ranks.end(), members.begin(), members.end());
    append(ranks, collective_of(each));
    for (const std::uint32_t member : arrived) {
      ++positions_[member];
      runnable_.push_back(member);
    }
    arrived_.erase(each.collective);
    return true;
  }

  bool take_transfer(std::uint32_t rank, const AlignedRecord& each) {
    const JobGroup& group = job_.groups[each.group];
    const bool sends = each.record->kind == OperationKind::Send;
    const std::uint32_t own = position_in(group.members, rank);
    const std::uint32_t peer = group.members[each.peer];
    const auto [from, to] = sends ? std::pair(own, each.peer) : std::pair(each.peer, own);
    const std::uint64_t bytes = std::max(each.record->input_bytes, each.record->output_bytes);
    const ScheduledOperation send{OperationKind::Send, names_[each.group], bytes, to};
    const ScheduledOperation receive{OperationKind::Receive, names_[each.group], bytes, from};
    const auto all_at = [&](std::uint32_t position) {
      RankList ranks;
      for (const RankList& members : group.alike) ranks.push_back(members[position]);
      return ranks;
    };
    if (!job_.trace_of_rank.contains(peer)) {
      append(all_at(from), send);
      append(all_at(to), receive);
      return true;
    }
    Channel& channel = channels_[{group.members[from], group.members[to]}];
    if (sends) {
      append({rank}, send);
      channel.receives.push_back(receive);
      if (std::exchange(channel.awaited, false)) runnable_.push_back(peer);
      if (channel.postponed == 0) return true;
      --channel.postponed;
    } else if (channel.receives.empty()) {
      channel.awaited = true;
      return false;
    }
    append({group.members[to]}, channel.receives.front());
    channel.receives.pop_front();
    return true;
  }

  // PyTorch's receives need not block, and a schedule's do.
  bool postpone_a_receive() {
    const auto stuck =
        std::ranges::find_if(channels_, [](auto& each) { return each.second.awaited; });
    if (stuck == channels_.end()) return false;
    stuck->second.awaited = false;
    ++stuck->second.postponed;
    ++positions_[stuck->first.second];
    runnable_.push_back(stuck->first.second);
    job_.notes.emplace("receives that were posted early wait until their sends have been made");
    return true;
  }

  // The check for deadlocks then names these.
  void append_stuck_records() {
    for (const auto& [rank, records] : aligned_.by_rank) {
      if (const AlignedRecord* stuck = current(rank)) append({rank}, collective_of(*stuck));
    }
  }

  TracedJob& job_;
  Alignment aligned_;
  ScheduleBuilder builder_;
  std::vector<std::uint32_t> names_;
  std::map<std::uint32_t, std::size_t> positions_;
  RankList runnable_;
  std::map<std::size_t, RankList> arrived_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Channel> channels_;
};

}  // namespace

JobSchedule schedule_of_traces(const std::vector<RankTrace>& traces,
                               std::uint32_t ranks_if_unknown) {
  if (std::ranges::all_of(traces, [](const RankTrace& trace) { return trace.records.empty(); })) {
    throw UsageError(
        "it holds no communication; profile some steps of a distributed job, or set "
        "TORCH_FR_BUFFER_SIZE=2000 before the job starts");
  }
  TracedJob job(traces, ranks_if_unknown);
  const Schedule schedule = TraceScheduler(job).run();
  if (schedule.operations.empty()) {
    throw UsageError(
        "no operation is in the traces of all its ranks; record them at the same step, or raise "
        "TORCH_FR_BUFFER_SIZE");
  }
  std::vector<std::string> notes(job.notes.begin(), job.notes.end());
  if (job.trace_of_rank.begin()->second->steps == 0) {
    notes.emplace_back(
        "the trace does not mark the job's steps, so all of it counts as one step, and --step-time "
        "must be the time that the whole trace covers");
  }
  notes.emplace_back("a trace's operations are replayed one after the other, without its compute");
  return {schedule, notes};
}

}  // namespace psbench::bench
