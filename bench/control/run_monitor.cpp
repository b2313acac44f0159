#include "psbench/bench/control/run_monitor.h"

#include <algorithm>
#include <cmath>

namespace psbench::bench {
namespace {

using protocol::Phase;

// The monitor shares the links' CPUs, so it polls for an order only while it expects one.
constexpr std::chrono::milliseconds kOrderPollInterval{5};
// This covers the way to the coordinator and back, even behind a long queue.
constexpr double kSecondsToAgree = 0.4;

}  // namespace

RunMonitor::RunMonitor(const Job& job, TaskId id, Task& task, TaskCounters& counters,
                       Channel& agent, CommandQueue& commands, Clock::time_point start)
    : job_(job),
      id_(id),
      task_(task),
      counters_(counters),
      agent_(agent),
      commands_(commands),
      start_(start),
      agreement_(task.must_agree_on_end() ? Agreement::Open : Agreement::Settled),
      delivered_bytes_(task.delivered_bytes()),
      bytes_per_round_(delivered_bytes_ / std::max<std::uint64_t>(job.workload.warmup(), 1)) {
  if (job.interval_seconds > 0) sockets_ = sample_tcp();
  if (job.interval_seconds > 0 || job.is_background() || agreement_ == Agreement::Open)
    thread_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

void RunMonitor::watch(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    if (Clock::now() >= next_sample_time()) send_sample(false);
    if (Clock::now() >= last_rtt_time()) sockets_near_end_ = sample_tcp();
    if (job_.is_background() && commands_.take(Phase::Stop))
      task_.limit().set_deadline(Clock::now());
    if (Clock::now() >= proposal_time()) propose();
    if (const auto answer = commands_.take(Phase::LastRound)) {
      task_.limit().agree(answer->last_round);
      agreement_ = Agreement::Settled;
    }
    const bool expects_order = job_.is_background() || agreement_ == Agreement::Proposed;
    const Clock::time_point next_look =
        Clock::now() + (expects_order ? kOrderPollInterval : protocol::kHeartbeatInterval);
    stopped.wait_until(lock, stop,
                       std::min({next_look, next_sample_time(), last_rtt_time(), proposal_time()}),
                       [] { return false; });
  }
}

void RunMonitor::finish() {
  thread_ = {};
  if (job_.interval_seconds > 0) send_sample(true);
  // A task that has run out of iterations still takes part, since the others wait for an answer.
  if (agreement_ == Agreement::Open) propose();
  if (agreement_ == Agreement::Proposed) commands_.expect<protocol::Proceed>();
}

// No interval ends at the deadline, because the operations then in flight belong to the last one.
Clock::time_point RunMonitor::next_sample_time() const {
  const double length = job_.interval_seconds;
  if (length == 0) return Clock::time_point::max();
  double end = static_cast<double>(intervals_ + 1) * length;
  if (end > job_.workload.seconds - length / 2) end += length;
  return start_ + duration_of(end);
}

// By the last sample the queues have drained, so its RTT is read a little earlier.
Clock::time_point RunMonitor::last_rtt_time() const {
  const double length = std::min(job_.interval_seconds, job_.workload.seconds);
  if (length == 0 || sockets_near_end_) return Clock::time_point::max();
  return start_ + duration_of(job_.workload.seconds - length / 4);
}

void RunMonitor::send_sample(bool is_last) {
  ++intervals_;
  const std::uint64_t before = std::exchange(delivered_bytes_, task_.delivered_bytes());
  protocol::Sample sample{id_, seconds_since(start_), is_last, delivered_bytes_ - before,
                          bytes_per_round_};
  const TcpSample earlier = std::exchange(sockets_, sample_tcp());
  if (!is_last) counters_.note_rtts(sockets_);
  double most_sent = 0;
  for (const auto& [fd, totals] : sockets_) {
    if (!earlier.contains(fd)) continue;
    const results::Counters counted = results::counted_between(earlier.at(fd), totals);
    const double sent = results::counter_or_zero(counted, "tcp/bytes_sent");
    sample.tcp_bytes_sent += std::llround(sent);
    sample.retransmissions +=
        std::llround(results::counter_or_zero(counted, "tcp/segments_retransmitted"));
    const results::Counters& busy = is_last && sockets_near_end_ && sockets_near_end_->contains(fd)
                                        ? sockets_near_end_->at(fd)
                                        : totals;
    if (sent > most_sent) sample.rtt_us = results::find_counter(busy, "tcp/mean_rtt_us");
    most_sent = std::max(most_sent, sent);
  }
  agent_.send(sample);
}

// A link may be a round ahead of the rest, so long operations need an earlier proposal.
Clock::time_point RunMonitor::proposal_time() const {
  if (agreement_ != Agreement::Open) return Clock::time_point::max();
  const Clock::time_point deadline = task_.limit().deadline();
  if (job_.is_background()) return deadline;
  const double rounds = static_cast<double>(task_.limit().latest_round_begun()) -
                        static_cast<double>(job_.workload.warmup());
  const double notice =
      std::max(kSecondsToAgree, 1.5 * seconds_since(start_) / std::max(rounds, 1.0));
  return deadline - duration_of(std::min(notice, job_.workload.seconds / 2));
}

void RunMonitor::propose() {
  const Workload& workload = job_.workload;
  TimeLimit& limit = task_.limit();
  const std::uint64_t first = workload.warmup();
  // On average, half of the latest round is done.
  const double done =
      static_cast<double>(std::max(limit.latest_round_begun(), first) - first) + 0.5;
  const double growth =
      std::clamp(in_seconds(limit.deadline() - start_) / seconds_since(start_), 1.0, 2.0);
  const std::uint64_t proposed = limit.propose(first - 1 + std::llround(done * growth));
  // Servers' sums need an odd number of rounds; see Workload::warmup().
  agent_.send(protocol::Proposal{proposed + (workload.servers > 0 ? proposed % 2 : 0)});
  agreement_ = Agreement::Proposed;
}

}  // namespace psbench::bench
