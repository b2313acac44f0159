// Seeded schedules for property tests.
#pragma once

#include <algorithm>
#include <deque>
#include <random>

#include "psbench/bench/patterns/pattern.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/patterns/schedule/traffic.h"

namespace psbench::bench {

// Appends each operation to all of its ranks at once, which cannot deadlock. It also adds up the
// words that the textbook's algorithms send.
class RandomSchedule {
 public:
  explicit RandomSchedule(std::uint64_t seed)
      : random_(seed),
        ranks_(2 + below(seed % 4 == 0 ? 2 : 6)),
        builder_(ranks_),
        is_large_(seed % 16 == 0) {
    for (const char* name : {"a", "b"}) {
      RankList shuffled = ranks_from(0, ranks_);
      std::ranges::shuffle(shuffled, random_);
      std::vector<RankList> groups(1);
      for (const std::uint32_t rank : shuffled)
        (below(4) == 0 && !groups.back().empty() ? groups.emplace_back() : groups.back())
            .push_back(rank);
      if (groups.size() == ranks_) groups = {shuffled};
      builder_.add_groups(name, groups);
    }
    add_send();
    for (std::uint64_t left = below(is_large_ ? 5 : 25); left > 0; --left)
      below(4) == 0 ? add_send() : add_collective();
    while (!receives_.empty()) receive_oldest();
  }

  [[nodiscard]] std::uint64_t bytes() const { return words_ * kernels::kWordBytes; }
  Schedule finish() { return std::move(builder_).finish(); }

 private:
  using Kind = OperationKind;

  std::uint32_t below(std::uint64_t limit) { return random_() % limit; }
  std::uint64_t any_bytes() { return below(is_large_ ? 3'000'000 : (below(2) == 0 ? 40 : 20'000)); }
  static std::uint64_t words_in(std::uint64_t bytes) { return (bytes + 3) / 4; }

  void add_send() {
    const std::uint32_t from = below(ranks_);
    const std::uint32_t to = (from + 1 + below(ranks_ - 1)) % ranks_;
    const std::uint64_t page = below(2) == 0 ? 0 : 4 * (2 + below(1500));
    const std::uint64_t bytes = 1 + any_bytes();
    builder_.select({from});
    builder_.add({Kind::Send, 0, bytes, to, page});
    receives_.emplace_back(to, ScheduledOperation{Kind::Receive, 0, bytes, from, page});
    words_ += page == 0 ? words_in(bytes) : (bytes + page - 1) / page * page / 4;
    while (!receives_.empty() && below(2) == 0) receive_oldest();
  }

  void receive_oldest() {
    builder_.select({receives_.front().first});
    builder_.add(receives_.front().second);
    receives_.pop_front();
  }

  void add_collective() {
    ScheduledOperation operation{static_cast<Kind>(below(static_cast<int>(Kind::Send))), below(3)};
    const std::vector<RankList>& groups = builder_.so_far().groups[operation.groups].members;
    const RankList group = groups[below(groups.size())];
    const std::uint64_t size = group.size();
    if (operation.kind != Kind::Barrier) operation.bytes = any_bytes();
    if (has_root(operation.kind)) operation.peer = below(size);
    const std::uint64_t words = std::max<std::uint64_t>(words_in(operation.bytes), 1);
    if (operation.kind == Kind::UnevenAllToAll) {
      operation.matrix.assign(size, std::vector<std::uint64_t>(size));
      for (std::uint64_t pair = 0; pair < size * size; ++pair) {
        const std::uint64_t bytes = below(3) == 0 ? 0 : any_bytes() / size;
        operation.matrix[pair / size][pair % size] = bytes;
        words_ += pair / size == pair % size ? 0 : words_in(bytes);
      }
    } else if (operation.kind == Kind::Gather || operation.kind == Kind::Scatter) {
      words_ += words - (words + size - 1 - operation.peer) / size;
    } else {
      const bool twice = operation.kind == Kind::AllReduce || operation.kind == Kind::Barrier;
      words_ += (twice ? 2 : 1) * (size - 1) * words;
    }
    builder_.select(group);
    builder_.add(operation);
  }

  std::mt19937_64 random_;
  std::uint32_t ranks_;
  ScheduleBuilder builder_;
  bool is_large_;
  std::deque<std::pair<std::uint32_t, ScheduledOperation>> receives_;
  std::uint64_t words_ = 0;
};

inline Workload workload_of(const Schedule& schedule, Reduction reduction = {}) {
  Workload workload{
      .strategy = "replay", .servers = 0, .workers = schedule.ranks, .words = 1, .iters = 2};
  workload.replay = {SharedSchedule(schedule), reduction, sent_bytes_by_rank(schedule, reduction)};
  return workload;
}

}  // namespace psbench::bench
