#include "psbench/bench/traces/alignment.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/bench/patterns/schedule/schedule_file.h"

namespace psbench::bench {
namespace {

using RankPair = std::pair<std::uint32_t, std::uint32_t>;

// Returns the size of the group if the peer is not known.
std::uint32_t peer_position(const TraceRecord& record, const RankList& members,
                            std::uint32_t rank) {
  if (!record.peer) return members.size() == 2 ? 1 - position_in(members, rank) : members.size();
  return record.peer_is_global ? position_in(members, *record.peer)
                               : std::min<std::uint64_t>(*record.peer, members.size());
}

class Aligner {
 public:
  Aligner(TracedJob& job, Alignment& aligned) : job_(job), aligned_(aligned) {
    for (const JobGroup& group : job.groups) {
      traced_members_.push_back(std::ranges::count_if(
          group.members, [&](std::uint32_t rank) { return job.trace_of_rank.contains(rank); }));
    }
  }

  void run() {
    for (const auto& [rank, trace] : job_.trace_of_rank) collect(rank, *trace);
    std::map<std::string, RankList> by_last_record;
    std::size_t all = 0;
    std::size_t cut = 0;
    for (auto& [rank, records] : aligned_.by_rank) {
      by_last_record[records.empty() ? "nothing"
                                     : describe_record(*records.back().record,
                                                       job_.groups[records.back().group])]
          .push_back(rank);
      all += records.size();
      cut += cut_unmatched(rank, records);
    }
    if (cut == 0) return;
    std::map<RankList, std::string> ends;
    for (const auto& [last, ranks] : by_last_record) ends[ranks] = last;
    std::vector<std::string> phrases;
    for (const auto& [ranks, last] : ends) {
      phrases.push_back(fmt::format("rank{} {} stopped at {}", ranks.size() > 1 ? "s" : "",
                                    format_ranks(ranks), last));
    }
    job_.notes.insert(fmt::format(
        "the traces begin or end at different points, and are cut to what all ranks have, which "
        "leaves out {} of their {} entries: {}",
        cut, all, fmt::join(phrases, "; ")));
  }

 private:
  [[nodiscard]] RankPair pair_of(std::uint32_t rank, const AlignedRecord& each) const {
    const std::uint32_t peer = job_.groups[each.group].members[each.peer];
    return each.record->kind == OperationKind::Send ? RankPair(rank, peer) : RankPair(peer, rank);
  }

  // Coalesced collectives share a sequence number, and a profiler's have none.
  void collect(std::uint32_t rank, const RankTrace& trace) {
    std::vector<AlignedRecord>& records = aligned_.by_rank[rank];
    std::map<std::pair<std::size_t, std::uint64_t>, std::size_t> seen;
    for (const TraceRecord& record : trace.records) {
      const auto group = job_.group_index.find({rank, record.group});
      if (group == job_.group_index.end()) continue;
      const RankList& members = job_.groups[group->second].members;
      AlignedRecord each{&record, group->second};
      if (is_collective(record.kind)) {
        const std::pair numbered(each.group, record.sequence.value_or(0));
        const auto [known, is_new] =
            collective_index_.try_emplace({numbered, seen[numbered]++}, collective_index_.size());
        if (is_new) aligned_.collectives.emplace_back();
        each.collective = known->second;
        aligned_.collectives[each.collective][position_in(members, rank)] = &record;
      } else if (each.peer = peer_position(record, members, rank); each.peer == members.size()) {
        job_.notes.emplace("sends and receives whose peer the trace lacks are left out");
        continue;
      } else if (members[each.peer] == rank) {
        continue;
      } else {
        ++(record.kind == OperationKind::Send ? sends_ : receives_)[pair_of(rank, each)];
      }
      records.push_back(each);
    }
  }

  std::size_t cut_unmatched(std::uint32_t rank, std::vector<AlignedRecord>& records) {
    std::map<RankPair, std::size_t> seen;
    std::vector<AlignedRecord> kept;
    const auto is_matched = [&](const AlignedRecord& each) {
      if (is_collective(each.record->kind))
        return aligned_.collectives[each.collective].size() == traced_members_[each.group];
      if (!job_.trace_of_rank.contains(job_.groups[each.group].members[each.peer])) return true;
      const RankPair pair = pair_of(rank, each);
      return seen[pair]++ < std::min(sends_[pair], receives_[pair]);
    };
    for (const AlignedRecord& each : records) {
      if (is_matched(each)) kept.push_back(each);
    }
    records.swap(kept);
    return kept.size() - records.size();
  }

  TracedJob& job_;
  Alignment& aligned_;
  std::vector<std::size_t> traced_members_;
  std::map<std::pair<std::pair<std::size_t, std::uint64_t>, std::size_t>, std::size_t>
      collective_index_;
  std::map<RankPair, std::size_t> sends_;
  std::map<RankPair, std::size_t> receives_;
};

}  // namespace

Alignment::Alignment(TracedJob& job) { Aligner(job, *this).run(); }

}  // namespace psbench::bench
