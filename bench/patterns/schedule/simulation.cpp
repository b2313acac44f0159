#include "psbench/bench/patterns/schedule/simulation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <map>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"
#include "psbench/bench/patterns/schedule/traffic.h"

namespace psbench::bench {
namespace {

class Simulation {
 public:
  explicit Simulation(const Schedule& schedule, const Delays& delays = {})
      : schedule_(schedule), delays_(delays), totals_(schedule), ranks_(schedule.ranks) {
    times_.waits.resize(schedule.ranks);
    for (const NamedGroups& groups : schedule.groups) arrived_.emplace_back(groups.members.size());
  }

  [[nodiscard]] const DelayTimes& times() const { return times_; }

  /// Runs one pass, and adds its times with this weight.
  void run_pass(double weight = 1) {
    weight_ = weight;
    const std::vector<RankState> before = ranks_;
    if (schedule_.request_times().empty()) delay_straggler();
    for (RankState& rank : ranks_) rank.position = 0;
    for (runnable_ = ranks_from(0, schedule_.ranks); !runnable_.empty();) {
      const std::uint32_t rank = runnable_.back();
      runnable_.pop_back();
      while (!has_ended(rank) && take_next(rank)) ++ranks_[rank].position;
    }
    refuse_if_stuck();
    refuse_unreceived_sends();
    // As in a real run, a rank ends a step only when the one before it has begun that step.
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      const double begun = before[(rank + ranks_.size() - 1) % ranks_.size()].clock;
      ranks_[rank].clock = std::max({ranks_[rank].clock, ranks_[rank].sends_done, begun});
    }
    times_.seconds += weight * (std::ranges::max(ranks_, {}, &RankState::clock).clock -
                                std::ranges::max(before, {}, &RankState::clock).clock);
  }

 private:
  struct RankState {
    std::size_t position = 0;
    double clock = 0;
    double sends_done = 0;
    std::optional<std::uint32_t> awaited_sender;
  };
  struct PostedSend {
    std::size_t position = 0;
    double clock = 0;
  };

  [[nodiscard]] bool has_ended(std::uint32_t rank) const {
    return ranks_[rank].position == schedule_.sequence_of(rank).operations.size();
  }
  [[nodiscard]] const ScheduledOperation& operation_at(std::uint32_t rank,
                                                       std::size_t position) const {
    return schedule_.operations[schedule_.sequence_of(rank).operations[position]];
  }
  [[nodiscard]] const ScheduledOperation& current(std::uint32_t rank) const {
    return operation_at(rank, ranks_[rank].position);
  }
  [[nodiscard]] std::string describe(std::uint32_t rank) const {
    return schedule_.describe(rank, ranks_[rank].position);
  }
  [[nodiscard]] std::span<const std::uint32_t> group_of(std::uint32_t rank) const {
    return schedule_.groups[current(rank).groups].group_of(rank);
  }

  void delay_straggler() {
    if (const auto& late = delays_.straggler) ranks_.at(late->worker).clock += late->seconds;
  }

  void wait_until(std::uint32_t rank, double clock, std::uint32_t total) {
    if (clock <= ranks_[rank].clock) return;
    times_.waits[rank][total] += weight_ * (clock - ranks_[rank].clock);
    ranks_[rank].clock = clock;
  }

  // Returns false if the rank has to wait.
  bool take_next(std::uint32_t rank) {
    const ScheduledOperation& operation = current(rank);
    if (operation.kind == OperationKind::Compute) {
      ranks_[rank].clock += delays_.gap_factor * operation.seconds();
      return true;
    }
    if (!is_point_to_point(operation.kind)) return join(rank);
    const std::uint32_t peer = group_of(rank)[operation.peer];
    if (peer == rank)
      throw UsageError(describe(rank) + " has the rank itself as its peer; name another");
    if (operation.kind == OperationKind::Receive) return receive(peer, rank);
    sends_[{rank, peer}].push_back({ranks_[rank].position, ranks_[rank].clock});
    if (ranks_[peer].awaited_sender == rank) {
      ranks_[peer].awaited_sender.reset();
      runnable_.push_back(peer);
    }
    return true;
  }

  bool receive(std::uint32_t sender, std::uint32_t rank) {
    const auto posted = sends_.find({sender, rank});
    if (posted == sends_.end()) {
      ranks_[rank].awaited_sender = sender;
      return false;
    }
    const PostedSend send = posted->second.front();
    posted->second.pop_front();
    if (posted->second.empty()) sends_.erase(posted);
    const ScheduledOperation& sent = operation_at(sender, send.position);
    if (sent.bytes != current(rank).bytes || sent.page_bytes != current(rank).page_bytes) {
      throw UsageError(fmt::format("{} would be received by {}; give both the same size",
                                   schedule_.describe(sender, send.position), describe(rank)));
    }
    wait_until(rank, send.clock, TimeTotals::kReceives);
    ranks_[sender].sends_done = std::max(ranks_[sender].sends_done, ranks_[rank].clock);
    return true;
  }

  RankList& arrived_with(std::uint32_t rank) {
    const std::uint32_t groups = current(rank).groups;
    return arrived_[groups][schedule_.groups[groups].places[rank].group];
  }

  bool join(std::uint32_t rank) {
    RankList& arrived = arrived_with(rank);
    if (!arrived.empty() && &current(arrived[0]) != &current(rank)) {
      throw UsageError(fmt::format(
          "it would deadlock: {} meets {}; give a group's ranks the same operations in the same "
          "order",
          describe(std::min(rank, arrived[0])), describe(std::max(rank, arrived[0]))));
    }
    arrived.push_back(rank);
    if (arrived.size() < group_of(rank).size()) return false;
    const bool begins_step = current(rank).kind == OperationKind::Request;
    if (begins_step) refuse_unreceived_sends();
    const std::uint32_t total =
        totals_.of_operation[schedule_.sequence_of(rank).operations[ranks_[rank].position]];
    double clock = 0;
    for (const std::uint32_t member : arrived) clock = std::max(clock, ranks_[member].clock);
    for (const std::uint32_t member : arrived) {
      wait_until(member, clock, total);
      if (member == rank) continue;
      ++ranks_[member].position;
      runnable_.push_back(member);
    }
    arrived.clear();
    if (begins_step) delay_straggler();
    return true;
  }

  std::uint32_t awaited_by(std::uint32_t rank) {
    if (const auto sender = ranks_[rank].awaited_sender) return *sender;
    const RankList& arrived = arrived_with(rank);
    const std::span group = group_of(rank);
    return *std::ranges::find_if(
        group, [&](std::uint32_t member) { return std::ranges::count(arrived, member) == 0; });
  }

  // The waits lead from any stuck rank into a cycle, or to a rank that has ended.
  void refuse_if_stuck() {
    constexpr std::size_t kMostNamed = 6;
    std::uint32_t rank = 0;
    while (rank < schedule_.ranks && has_ended(rank)) ++rank;
    if (rank == schedule_.ranks) return;
    RankList chain;
    for (; !has_ended(rank) && std::ranges::count(chain, rank) == 0; rank = awaited_by(rank))
      chain.push_back(rank);
    chain.erase(chain.begin(), has_ended(rank) ? chain.end() - 1 : std::ranges::find(chain, rank));
    std::vector<std::string> waits;
    for (const std::uint32_t each : std::span(chain).first(std::min(chain.size(), kMostNamed)))
      waits.push_back(fmt::format("{} waits for rank {}", describe(each), awaited_by(each)));
    throw UsageError(fmt::format(
        "it would deadlock: {}{}", fmt::join(waits, ", and "),
        has_ended(rank)
            ? ", which has no more operations; add the matching one"
            : fmt::format("; reorder the operations of ranks {}", format_ranks(chain))));
  }

  void refuse_unreceived_sends() const {
    if (sends_.empty()) return;
    const auto& [ranks, posted] = *sends_.begin();
    throw UsageError(
        fmt::format("it would deadlock: {} is not received within its step; add a recv on rank {}",
                    schedule_.describe(ranks.first, posted.front().position), ranks.second));
  }

  const Schedule& schedule_;
  Delays delays_;
  TimeTotals totals_;
  DelayTimes times_;
  double weight_ = 1;
  std::vector<RankState> ranks_;
  RankList runnable_;
  std::vector<std::vector<RankList>> arrived_;  // By the name of the groups, and then by group.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::deque<PostedSend>> sends_;
};

std::uint64_t operations_of_all_ranks(const Schedule& schedule) {
  std::uint64_t count = 0;
  for (std::uint32_t rank = 0; rank < schedule.ranks; ++rank)
    count += schedule.sequence_of(rank).operations.size();
  return count;
}

void check_requests(const Schedule& schedule) {
  const std::vector<double> times = schedule.request_times();
  if (times.empty()) return;
  if (!std::ranges::is_sorted(times))
    throw UsageError("the requests' times count from the start; put them in ascending order");
  for (std::uint32_t rank = 0; rank < schedule.ranks; ++rank) {
    if (schedule.sequence_of(rank).steps() != times.size())
      throw UsageError(schedule.describe(rank, 0) + " belongs to no request; put one before it");
  }
}

}  // namespace

void check_for_deadlock(const Schedule& schedule) {
  constexpr std::uint64_t kMostOperations = 200'000'000;
  if (operations_of_all_ranks(schedule) > kMostOperations) {
    throw UsageError(fmt::format("the ranks have more than {} operations in all; use fewer steps",
                                 kMostOperations));
  }
  Simulation(schedule).run_pass();
  check_requests(schedule);
}

// Successive steps overlap once a pipeline has filled. Passes beyond those that are simulated take
// as long as the later half of them did.
DelayTimes simulate_delays(const Schedule& schedule, std::uint64_t steps, const Delays& delays) {
  Simulation simulation(schedule, delays);
  if (!delays.straggler && std::ranges::count(schedule.operations, OperationKind::Compute,
                                              &ScheduledOperation::kind) == 0)
    return simulation.times();
  const std::uint64_t steps_in_pass = schedule.sequence_of(0).steps();
  const std::uint64_t passes = std::max<std::uint64_t>(steps / steps_in_pass, 1);
  const std::uint64_t simulated = std::min(
      passes, std::clamp<std::uint64_t>(2'000'000 / operations_of_all_ranks(schedule), 2, 240));
  const std::uint64_t early = simulated / 2;
  const double later = static_cast<double>(passes - early) / static_cast<double>(simulated - early);
  for (std::uint64_t pass = 0; pass < simulated; ++pass)
    simulation.run_pass((pass < early ? 1 : later) / static_cast<double>(passes * steps_in_pass));
  return simulation.times();
}

}  // namespace psbench::bench
