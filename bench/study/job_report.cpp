#include "psbench/bench/study/job_report.h"

#include <fmt/format.h>

#include <boost/crc.hpp>
#include <cmath>
#include <numeric>

#include "psbench/bench/patterns/schedule/simulation.h"
#include "psbench/bench/patterns/schedule/traffic.h"
#include "psbench/results/report/figures.h"

namespace psbench::bench {
namespace {

// A row holds the totals of all ranks that have the same label, kind, group size and bytes.
struct RowSum {
  results::ScheduleRow row;
  std::size_t number = 0;
  std::map<std::uint32_t, std::vector<std::uint32_t>> totals_of_rank;
};

// The rows stand in the order of their groups, and then of their first operations.
std::vector<RowSum> sum_rows(const Schedule& schedule, const std::vector<TrafficByTotal>& by_rank) {
  std::map<std::uint32_t, std::uint64_t> largest;
  for (const TrafficByTotal& traffic : by_rank) {
    for (const auto& [total, each] : traffic)
      largest[total] = std::max(largest[total], schedule.operations[each.operation].bytes);
  }
  std::vector<RowSum> sums;
  std::map<std::string, std::size_t> index_of;
  std::map<std::string, std::uint32_t> first_groups;
  for (std::uint32_t rank = 0; rank < schedule.ranks; ++rank) {
    for (const auto& [total, each] : by_rank[rank]) {
      const ScheduledOperation& operation = schedule.operations[each.operation];
      const NamedGroups& groups = schedule.groups[operation.groups];
      if (total <= TimeTotals::kLastSends || groups.group_of(rank).size() == 1) continue;
      const results::ScheduleRow row{
          groups.label(),
          name_of(is_point_to_point(operation.kind) ? OperationKind::Send : operation.kind),
          static_cast<std::uint32_t>(groups.group_of(rank).size()), largest[total]};
      const auto [index, is_new] = index_of.try_emplace(
          fmt::format("{} {} {} {}", row.group, row.operation, row.ranks, row.bytes), sums.size());
      if (is_new) sums.push_back({row, sums.size()});
      sums[index->second].totals_of_rank[rank].push_back(total);
      std::uint32_t& first = first_groups.try_emplace(row.group, operation.groups).first->second;
      first = std::min(first, operation.groups);
    }
  }
  std::ranges::sort(sums, {}, [&](const RowSum& sum) {
    return std::pair(first_groups[sum.row.group], sum.number);
  });
  return sums;
}

void add_to(RankTraffic& sum, const RankTraffic& more) {
  for (const auto figure : {&RankTraffic::count, &RankTraffic::buffer_bytes,
                            &RankTraffic::sent_bytes, &RankTraffic::within_host_bytes,
                            &RankTraffic::blocking_bytes, &RankTraffic::compute_seconds})
    sum.*figure += more.*figure;
}

RankTraffic sum_of_totals(const TrafficByTotal& traffic) {
  RankTraffic sum;
  for (const auto& [total, each] : traffic) add_to(sum, each);
  return sum;
}

double least_seconds_of(const RankTraffic& rank, double link_mb_per_s) {
  return std::max(rank.blocking_bytes, rank.sent_bytes) / kBytesPerMb / link_mb_per_s;
}

results::ScheduleRow row_of(const RowSum& sum, const std::vector<TrafficByTotal>& by_rank,
                            double link_mb_per_s) {
  results::ScheduleRow row = sum.row;
  RankTraffic all;
  for (const auto& [rank, totals] : sum.totals_of_rank) {
    RankTraffic own;
    for (const std::uint32_t total : totals) add_to(own, by_rank[rank].at(total));
    row.count = std::max<std::uint64_t>(row.count, std::llround(std::ceil(own.count - 1e-6)));
    row.least_seconds = std::max(row.least_seconds, least_seconds_of(own, link_mb_per_s));
    row.all_ranks += own.count > 0 ? 1 : 0;
    add_to(all, own);
  }
  if (const std::uint64_t mean = std::llround(all.buffer_bytes / all.count); mean != row.bytes)
    row.max_bytes = std::exchange(row.bytes, mean);
  row.buffer_bytes = std::llround(all.buffer_bytes / row.all_ranks);
  row.sent_bytes = std::llround(all.sent_bytes / row.all_ranks);
  row.within_host_bytes = std::llround(all.within_host_bytes / row.all_ranks);
  return row;
}

const Replay& replay_of(const Workload& workload) {
  if (!workload.replay) throw std::logic_error("the workload has no schedule");
  return *workload.replay;
}

// A launch may run only some of the requests, or some of them twice.
std::vector<TrafficByTotal> full_size_traffic(const Workload& workload) {
  const Replay& replay = replay_of(workload);
  return traffic_by_rank(*replay.schedule, {1, replay.reduction.job_ranks_per_host},
                         workload.iters);
}

// The key is the index of a total.
using RankTimes = std::vector<std::map<std::uint32_t, double>>;

double seconds_in(const RankTimes& times, std::uint32_t rank,
                  const std::vector<std::uint32_t>& totals) {
  double seconds = 0;
  for (const std::uint32_t total : totals)
    seconds += times[rank].contains(total) ? times[rank].at(total) : 0;
  return seconds;
}

// Adds up the ranks' times, less their waits for other ranks' delays. The simulation overstates the
// wait of a rank that its earlier transfers made late, so no rank counts for less than the
// quickest.
double seconds_of_row(const RowSum& sum, const RankTimes& measured, const RankTimes& waits) {
  double quickest = HUGE_VAL;
  for (const auto& [rank, totals] : sum.totals_of_rank) {
    if (seconds_in(waits, rank, totals) == 0)
      quickest = std::min(quickest, seconds_in(measured, rank, totals));
  }
  double seconds = 0;
  for (const auto& [rank, totals] : sum.totals_of_rank) {
    const double own = seconds_in(measured, rank, totals);
    seconds += std::clamp(own - seconds_in(waits, rank, totals),
                          std::isinf(quickest) ? 0 : std::min(quickest, own), own);
  }
  return seconds;
}

// A rank's score also counts its own delays beyond the least, since they hold up each of its pairs.
std::vector<double> blocked_seconds_of(const std::vector<double>& delays,
                                       const std::vector<PairTraffic>& traffic) {
  std::vector<double> blocked(delays.size());
  const double least = std::ranges::min(delays);
  for (const PairTraffic& pair : traffic) {
    for (const protocol::Report* end : {pair.sender, pair.receiver}) {
      blocked[end->task.index] +=
          pair.sender_blocked_seconds / pair.operations() + delays[end->task.index] - least;
    }
  }
  return blocked;
}

void note_reductions(const CaseSpec& spec, const Replay& replay, const RankTraffic& all,
                     results::Case& planned) {
  if (spec.scale < 1) {
    planned.notes.push_back(
        fmt::format("--scale shrinks every message to {:.3g}% of the size that is listed, so "
                    "latency weighs more than it does in the job, and memory's speed less",
                    100 * spec.scale));
  }
  if (all.within_host_bytes > 0) {
    planned.notes.push_back(fmt::format(
        "{} of the job's bytes stay within its hosts of {} ranks, and are not sent; a ring that "
        "has "
        "such hops sends its other hops without their sums",
        results::format_percent(all.within_host_bytes / (all.within_host_bytes + all.sent_bytes)),
        spec.job_ranks_per_host));
  }
  const auto is_paged = [](const ScheduledOperation& each) { return each.page_bytes > 0; };
  if (!replay.displaces && std::ranges::any_of(replay.schedule->operations, is_paged)) {
    planned.notes.push_back(fmt::format(
        "the {} module cannot land a page at another offset, so the receiver copies each one there",
        spec.transport));
  }
}

}  // namespace

void describe_job(const CaseSpec& spec, const Workload& workload, results::Case& planned) {
  const Replay& replay = replay_of(workload);
  const Schedule& schedule = *replay.schedule;
  const std::vector<TrafficByTotal> by_rank = full_size_traffic(workload);
  boost::crc_32_type checksum;
  checksum.process_bytes(replay.schedule.text().data(), replay.schedule.text().size());
  results::JobStep step{.checksum = fmt::format("{:08x}", checksum.checksum()),
                        .job_steps = schedule.job_steps,
                        .is_request = spec.job->request_bytes || spec.has_requests,
                        .scale = spec.scale,
                        .link_mb_per_s = spec.link_mb_per_s,
                        .compute_seconds = simulate_delays(schedule, kEndlessIters).seconds,
                        .real_seconds = spec.step_seconds};
  RankTraffic all;
  for (const TrafficByTotal& traffic : by_rank) {
    const RankTraffic own = sum_of_totals(traffic);
    step.least_seconds = std::max(step.least_seconds, least_seconds_of(own, spec.link_mb_per_s));
    add_to(all, own);
  }
  std::vector<results::ScheduleRow>& rows = planned.schedule.emplace();
  for (const RowSum& sum : sum_rows(schedule, by_rank))
    rows.push_back(row_of(sum, by_rank, spec.link_mb_per_s));
  planned.step = step;
  planned.operation_bytes = spec.job->request_bytes;
  planned.notes.insert(planned.notes.end(), spec.job->notes.begin(), spec.job->notes.end());
  note_reductions(spec, replay, all, planned);
}

results::StepTimes step_times_of(const Workload& workload,
                                 const std::vector<protocol::Report>& reports,
                                 const std::vector<PairTraffic>& traffic) {
  const std::vector<TrafficByTotal> by_rank = full_size_traffic(workload);
  const Schedule& schedule = *replay_of(workload).schedule;
  RankTimes measured(by_rank.size());
  std::vector<double> delays(by_rank.size());
  std::vector<double> steps(by_rank.size());
  double planned_gaps = 0;
  for (const protocol::Report& report : reports) {
    const std::uint32_t rank = report.task.index;
    for (std::uint32_t total = 0; const double seconds : report.measurement.counted_seconds) {
      measured.at(rank)[total++] = seconds;
      steps[rank] += seconds;
    }
    delays.at(rank) = seconds_in(measured, rank, {TimeTotals::kCompute});
    planned_gaps += sum_of_totals(by_rank[rank]).compute_seconds;
  }
  // A sleep ends a little late, and that is no communication. In an open loop, each step may have
  // to fill a pipeline anew.
  const DelayTimes simulated = simulate_delays(
      schedule, workload.pacing ? 1 : reports.front().measurement.links.at(0).rounds,
      {planned_gaps > 0 ? std::reduce(delays.begin(), delays.end()) / planned_gaps : 1,
       workload.straggler});
  if (const auto& late = workload.straggler) {
    steps[late->worker] += late->seconds;
    delays[late->worker] += late->seconds;
  }
  double waits = 0;
  for (std::uint32_t rank = 0; rank < by_rank.size(); ++rank) {
    waits += seconds_in(measured, rank, {TimeTotals::kReceives}) -
             seconds_in(simulated.waits, rank, {TimeTotals::kReceives});
  }
  results::StepTimes times;
  for (const RowSum& sum : sum_rows(schedule, by_rank)) {
    times.row_seconds.push_back(seconds_of_row(sum, measured, simulated.waits) /
                                row_of(sum, by_rank, 1).all_ranks);
    if (sum.row.operation != name_of(OperationKind::Send)) continue;
    // A send runs beside its sender's other operations, and takes its receiver's time.
    for (const auto& [rank, totals] : sum.totals_of_rank) {
      steps[rank] -= seconds_in(measured, rank, totals);
      waits -= seconds_in(measured, rank, totals);
    }
  }
  times.seconds = std::ranges::max(steps);
  times.waiting_seconds = std::max(waits, 0.0) / static_cast<double>(by_rank.size());
  times.communication_seconds = std::max(times.seconds - simulated.seconds, 0.0);
  times.blocked_seconds = blocked_seconds_of(delays, traffic);
  return times;
}

}  // namespace psbench::bench
