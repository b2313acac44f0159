#include "psbench/bench/traces/traced_job.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"

namespace psbench::bench {
namespace {

// Returns 0 if the traces do not say.
std::uint32_t stated_world_size(const std::vector<RankTrace>& traces) {
  std::uint32_t size = 0;
  for (const RankTrace& trace : traces) {
    size = std::max(size, trace.world_size);
    for (const auto& [name, group] : trace.groups) {
      if (!group.ranks.empty()) size = std::max(size, std::ranges::max(group.ranks) + 1);
    }
  }
  return size;
}

std::set<std::string> groups_used_in(const RankTrace& trace) {
  std::set<std::string> names;
  for (const TraceRecord& record : trace.records) names.insert(record.group);
  return names;
}

// Frameworks cut the ranks into groups of one size and stride, so one such group implies the rest.
std::vector<RankList> groups_like(const RankList& members, std::uint32_t ranks) {
  if (members[1] > members[0] && ranks % (members.size() * (members[1] - members[0])) == 0) {
    std::vector<RankList> all = strided_groups(ranks, members.size(), members[1] - members[0]);
    if (std::ranges::count(all, members) > 0) return all;
  }
  return {members};
}

class GroupFinder {
 public:
  explicit GroupFinder(TracedJob& job) : job_(job) {
    for (const auto& [rank, trace] : job.trace_of_rank) {
      for (const std::string& name : groups_used_in(*trace)) users_[name].push_back(rank);
    }
  }

  void add_groups() {
    for (const auto& [name, users] : users_) {
      for (const std::uint32_t rank : users) add_group(rank, name);
    }
  }

 private:
  [[nodiscard]] RankList members_of(const std::string& name, const TraceGroup& group) const {
    if (!group.ranks.empty()) return group.ranks;
    if (group.description == kDefaultGroup || group.size == job_.ranks)
      return ranks_from(0, job_.ranks);
    const RankList& users = users_.at(name);
    if (group.size == users.size() || (group.size == 0 && job_.trace_of_rank.size() == job_.ranks))
      return users;
    throw UsageError(fmt::format(
        "the trace does not list the ranks of its group '{}', so only every rank's trace can tell "
        "them; name a folder that has all {}",
        name, job_.ranks));
  }

  void add_group(std::uint32_t rank, const std::string& name) {
    const RankTrace& trace = *job_.trace_of_rank.at(rank);
    const TraceGroup& group = trace.groups.at(name);
    const RankList members = members_of(name, group);
    if (std::ranges::count(members, rank) == 0) {
      throw UsageError(fmt::format(
          "{} seems to be rank {}'s trace, but uses a group of the ranks {}; end each file's name "
          "with its rank",
          trace.file, rank, format_ranks(members)));
    }
    if (members.size() == 1) return;
    const auto [known, is_new] = index_of_.try_emplace({name, members}, job_.groups.size());
    job_.group_index[{rank, name}] = known->second;
    if (!is_new) return;
    const bool is_described = !group.description.empty() && group.description != "undefined";
    job_.groups.push_back({as_group_name(is_described ? group.description : name), members,
                           job_.trace_of_rank.size() == 1 ? groups_like(members, job_.ranks)
                                                          : std::vector<RankList>{members}});
  }

  TracedJob& job_;
  std::map<std::string, RankList> users_;
  // Groups that were split from another may share a name.
  std::map<std::pair<std::string, RankList>, std::size_t> index_of_;
};

}  // namespace

TracedJob::TracedJob(const std::vector<RankTrace>& traces, std::uint32_t ranks_if_unknown)
    : ranks(stated_world_size(traces)) {
  for (const RankTrace& trace : traces) {
    const auto [known, is_new] = trace_of_rank.try_emplace(trace.rank.value_or(0), &trace);
    if (!is_new) {
      throw UsageError(fmt::format("{} and {} are both rank {}'s; keep one trace for each rank",
                                   known->second->file, trace.file, known->first));
    }
    notes.insert(trace.notes.begin(), trace.notes.end());
  }
  if (ranks == 0 && ranks_if_unknown == 0 && traces.size() == 1) {
    throw UsageError(
        "the trace does not say how many ranks the job had; name a folder that has every rank's "
        "trace, or add --workers if it had no subgroups");
  }
  if (ranks == 0 && ranks_if_unknown == 0) {
    notes.emplace(
        "the traces do not say how many ranks the job had, so the highest in the folder is taken "
        "for the last; if there were more, add their traces or --workers");
  }
  ranks = std::max(ranks == 0 ? ranks_if_unknown : ranks, trace_of_rank.rbegin()->first + 1);
  GroupFinder(*this).add_groups();

  RankList missing = ranks_from(0, ranks);
  std::erase_if(missing, [&](std::uint32_t rank) { return trace_of_rank.contains(rank); });
  if (traces.size() == 1) {
    notes.insert(fmt::format(
        "only rank {0} of {1} was traced; the other ranks of its groups, and of groups of the same "
        "shape, are taken to do what rank {0} did",
        trace_of_rank.begin()->first, ranks));
  } else if (!missing.empty()) {
    notes.insert(fmt::format(
        "there is no trace of the ranks {}, which do only what the others' traces imply",
        format_ranks(missing)));
  }
}

}  // namespace psbench::bench
