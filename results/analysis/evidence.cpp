#include "psbench/results/analysis/evidence.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "psbench/results/analysis/statistics.h"
#include "psbench/results/format/released.h"

namespace psbench::results {
namespace {

// Ends that are busier than this may themselves be the cause of a queue or a closed window.
constexpr double kBusyEnds = 0.7;
constexpr double kIdleEnd = 0.4;
constexpr double kFullCpus = 0.8;
constexpr double kMostlyWaiting = 0.8;

double mean_operation_in(const Repetition& repetition, const Case& measured) {
  return repetition.seconds * 1e6 /
         static_cast<double>(std::max<std::uint64_t>(1, measured.params.iters()));
}

double median_operation_in(const Repetition& repetition, const Case& measured) {
  return (1 - repetition.stalled_share.value_or(0)) * mean_operation_in(repetition, measured);
}

CpuUse cpu_use_on(const std::set<std::string>& hosts, const Case& measured, double seconds) {
  CpuUse use;
  std::set<int> cpus;
  for (const TaskRecord& task : measured.tasks) {
    if (!hosts.contains(task.host)) continue;
    cpus.insert(task.cpus.begin(), task.cpus.end());
    use.spinning = use.spinning || fact_of(task, "wait") != "block";
    // A zero-copy sender mostly waits, and needs no core of its own.
    const auto own = measured.roles.find(task.role);
    if (task.role != measured.receiver && own != measured.roles.end() &&
        own->second.waiting_share > kMostlyWaiting)
      continue;
    use.busy_threads += static_cast<double>(task.thread_cpus.size());
    use.links_share_threads = use.links_share_threads || task.links > task.thread_cpus.size();
  }
  if (cpus.empty() || seconds <= 0) return use;
  use.cpus = static_cast<double>(cpus.size());
  for (const std::string& host : hosts) {
    const Counters& counters = measured.counters.at(host);
    use.load += counter_or_zero(counters, "cpu/running_seconds") / seconds / use.cpus;
    use.queued += counter_or_zero(counters, "cpu/runnable_seconds") / seconds / use.cpus;
  }
  return use;
}

CpuUse busiest_cpus(const Case& measured, double seconds) {
  // Group the hosts by machine. The key is a shared machine's number, or else the host's name.
  std::map<std::pair<double, std::string>, std::set<std::string>> machines;
  for (const auto& [host, counters] : measured.counters) {
    const auto shared = find_counter(counters, "cpu/min_shared_machine");
    machines[{shared.value_or(0), shared ? "" : host}].insert(host);
  }
  CpuUse busiest;
  for (const auto& [machine, hosts] : machines) {
    if (const CpuUse use = cpu_use_on(hosts, measured, seconds); use.load >= busiest.load)
      busiest = use;
  }
  return busiest;
}

}  // namespace

Disturbance disturbance_in(const Repetition& repetition, const Case& measured) {
  Disturbance shares = repetition.disturbance.value_or(Disturbance{});
  // An operation that is shorter than a time slice was not preempted. If the median one is that
  // short, a neighbour can have cost no more than the stalls of the remaining operations.
  const bool cost_nothing = repetition.stalled_share.value_or(1) < kTakenShare &&
                            median_operation_in(repetition, measured) < kTimeSliceUs;
  if (cost_nothing || measured.emulated || measured.tunnelled.value_or(false))
    shares.neighbour_share.reset();
  return shares;
}

Evidence::Evidence(const Case& of) : measured(of) {
  for (const auto& [host, counters] : of.counters) accumulate(totals, counters);
  std::vector<double> throttled;
  std::vector<double> taken;
  std::vector<double> stalled;
  std::vector<double> operation_us;
  for (const Repetition& repetition : of.repetitions) {
    const Disturbance shares = disturbance_in(repetition, of);
    throttled.push_back(shares.throttled_share.value_or(0));
    taken.push_back(shares.neighbour_share.value_or(0));
    stalled.push_back(repetition.stalled_share.value_or(0));
    operation_us.push_back(median_operation_in(repetition, of));
    mean_operation_us +=
        mean_operation_in(repetition, of) / static_cast<double>(of.repetitions.size());
    shortest_operation_us =
        std::min(shortest_operation_us, repetition.shortest_operation_us.value_or(HUGE_VAL));
    seconds += repetition.seconds;
    wire_bytes += static_cast<double>(repetition.wire_bytes);
  }
  if (!of.repetitions.empty()) {
    throttled_share = median(throttled);
    taken_share = median(taken);
    stalled_share = median(stalled);
    median_operation_us = median(operation_us);
  }
  cpus = busiest_cpus(of, seconds);
  for (const TaskRecord& task : of.tasks) {
    link_ends += static_cast<double>(task.links * of.repetitions.size());
    if (of.roles.contains(task.role)) serial_work += 1 - of.roles.at(task.role).waiting_share;
  }
  for (const auto& [role, cost] : of.roles) {
    if (role == of.receiver) receiver = cost;
    busiest_share = std::max(busiest_share, 1 - cost.waiting_share);
    working_share += 1 - cost.waiting_share;
  }
  // A rooted collective has one role, whose share is the mean over its senders and receivers.
  if (pattern_of(of).rooted) working_share *= 2;
}

bool Evidence::ends_wait() const { return working_share < kBusyEnds; }

bool Evidence::ends_idle() const {
  return ends_wait() && busiest_share < kIdleEnd && !cpus_are_full();
}

bool Evidence::cpus_are_full() const {
  return !cpus.spinning && cpus.load + taken_share + throttled_share >= kFullCpus;
}

double Evidence::total(const std::string& key) const { return counter_or_zero(totals, key); }

HostCounter Evidence::largest(const std::function<bool(const std::string&)>& wanted) const {
  HostCounter most;
  for (const auto& [host, counters] : measured.counters) {
    for (const auto& [key, value] : counters) {
      if (value > most.value && wanted(key)) most = {value, key, host};
    }
  }
  return most;
}

}  // namespace psbench::results
