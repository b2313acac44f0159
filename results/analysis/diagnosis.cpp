#include "psbench/results/analysis/diagnosis.h"

#include <algorithm>
#include <set>

#include "psbench/results/analysis/network_rules.h"
#include "psbench/results/analysis/statistics.h"

namespace psbench::results {
namespace {

constexpr double kThrottled = 0.1;
constexpr double kCpuTaken = 0.2;
constexpr double kBusyCpus = 0.7;
constexpr double kMostlyAdding = 0.5;
constexpr double kMostlyWaiting = 0.8;
// Two ends that take turns are each busy for about half of the time.
constexpr double kWorking = 0.4;
// Any core copies a message this small in less time than it takes to hand it over.
constexpr double kTinyMessage = 1 << 10;
constexpr double kSmallMessage = 16 << 10;
// A third of what one core copies: a thread that is slower spends its time on something else.
constexpr double kSlowThreadMbPerS = 3000;

// A software device or an ssh tunnel does the case's own work in other processes.
Disturbance disturbance_in(const Repetition& repetition, const Case& measured) {
  Disturbance shares = repetition.disturbance.value_or(Disturbance{});
  if (measured.emulated || measured.tunnelled.value_or(false)) shares.neighbour_share.reset();
  return shares;
}

bool all_tasks_have(const Case& measured, const std::string& key, const std::string& value) {
  return std::all_of(measured.tasks.begin(), measured.tasks.end(),
                     [&](const Task& task) { return fact_of(task, key) == value; });
}

// On a GPU the time of copies counts as adding too, so the link's kind has to decide.
bool mostly_adding(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  const bool within_one_gpu =
      all_tasks_have(measured, "gpu.path", "ipc") && measured.shared_gpu.value_or(false);
  if (measured.params.memory == "cuda" && !within_one_gpu) return false;
  return evidence.receiver.adding_share >= kMostlyAdding;
}

std::optional<Finding> find_small_messages(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  double messages = 0;
  for (const Repetition& each : measured.repetitions)
    messages += static_cast<double>(each.messages.value_or(0));
  if (messages == 0 || !measured.messages_per_s) return std::nullopt;
  const double bytes = evidence.wire_bytes / messages;
  std::set<std::pair<std::string, int>> cpus;
  double threads = 0;
  for (const Task& task : measured.tasks) {
    if (task.role != measured.receiver) continue;
    threads += static_cast<double>(task.thread_cpus.size());
    for (const int cpu : task.cpus) cpus.emplace(task.host, cpu);
  }
  threads = std::max(1.0, std::min(threads, static_cast<double>(cpus.size())));
  const double mb_per_s_each = bytes * *measured.messages_per_s / kBytesPerMb / threads;
  if (bytes > kTinyMessage && (bytes > kSmallMessage || mb_per_s_each > kSlowThreadMbPerS))
    return std::nullopt;
  return finding::SmallMessages{bytes, *measured.messages_per_s};
}

std::optional<Finding> find_crowding(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  std::set<std::pair<std::string, int>> cpus;
  std::size_t busy_threads = 0;
  bool links_queue = false;
  for (const Task& task : measured.tasks) {
    // A sender that only hands over its pages needs no core of its own.
    const auto own = measured.roles.find(task.role);
    const bool idle = task.role != measured.receiver && own != measured.roles.end() &&
                      own->second.waiting_share > kMostlyWaiting;
    if (!idle) busy_threads += task.thread_cpus.size();
    // Spinning keeps a CPU busy too, and so would prove nothing.
    if (!idle && task.links > task.thread_cpus.size() && fact_of(task, "wait") == "block")
      links_queue = true;
    for (const int cpu : task.cpus) cpus.emplace(task.host, cpu);
  }
  if (cpus.empty() || busy_threads + (links_queue ? 1 : 0) <= cpus.size()) return std::nullopt;
  // One server and one worker choose their threads by the cores, and so do not crowd two or more.
  if (measured.tasks.size() == 2 && cpus.size() >= 2) return std::nullopt;
  const auto count = static_cast<double>(cpus.size());
  const double load = cpu_seconds_per_gb(measured.roles) *
                      measured.mb_per_s.value_or(Estimate{}).median / 1000 / count;
  if (load < kBusyCpus) return std::nullopt;
  return finding::Crowded{static_cast<double>(busy_threads), count, load};
}

std::optional<Finding> find_busy_end(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  if (mostly_adding(evidence)) return finding::Adding{evidence.receiver.adding_share};
  if (evidence.busiest_share < kWorking) return std::nullopt;
  if (measured.params.memory == "cuda") {
    if (!all_tasks_have(measured, "gpu.path", "staging")) return std::nullopt;
    return finding::GpuStaging{evidence.busiest_share};
  }
  for (const auto& [role, cost] : measured.roles) {
    if (1 - cost.waiting_share < evidence.busiest_share) continue;
    if (cost.adding_share > cost.moving_share) return finding::Adding{cost.adding_share};
    return finding::Copying{cost.moving_share, cost.adding_share, role};
  }
  return std::nullopt;
}

Finding first_finding(const Evidence& evidence) {
  // A NIC at its rate is the limit, whoever else has the CPUs.
  if (auto found = find_full_nic(evidence)) return *found;
  if (auto found = find_disturbance(evidence.measured)) return *found;
  for (const auto rule :
       {find_network_limit, find_small_messages, find_round_trips, find_crowding, find_busy_end}) {
    if (auto found = rule(evidence)) return *found;
  }
  const RoleCost& cost = evidence.receiver;
  return finding::Nothing{cost.moving_share, cost.adding_share, cost.waiting_share};
}

}  // namespace

std::optional<Finding> find_disturbance(const Case& measured) {
  if (measured.repetitions.empty()) return std::nullopt;
  std::vector<double> throttled;
  std::vector<double> taken;
  for (const Repetition& repetition : measured.repetitions) {
    const Disturbance shares = disturbance_in(repetition, measured);
    throttled.push_back(shares.throttled_share.value_or(0));
    taken.push_back(shares.neighbour_share.value_or(0));
  }
  if (median(throttled) >= kThrottled) {
    return finding::Throttled{median(throttled),
                              Evidence(measured).largest_of("cgroup/throttled_seconds").host};
  }
  if (median(taken) < kCpuTaken) return std::nullopt;
  const HostCounter lost = Evidence(measured).largest_of("cpu/lost_seconds");
  const auto counters = measured.counters.find(lost.host);
  const double steal = counters == measured.counters.end()
                           ? 0
                           : find_counter(counters->second, "cpu/steal_seconds").value_or(0);
  return finding::CpuTaken{median(taken), steal, lost.value, lost.host};
}

std::size_t count_disturbed(const Case& measured) {
  return std::count_if(
      measured.repetitions.begin(), measured.repetitions.end(), [&](const Repetition& repetition) {
        const Disturbance shares = disturbance_in(repetition, measured);
        return shares.throttled_share >= kThrottled || shares.neighbour_share >= kCpuTaken;
      });
}

std::optional<Diagnosis> diagnose(const Case& measured) {
  if (!measured.mb_per_s || !measured.roles.contains(measured.receiver.value_or("")))
    return std::nullopt;
  if (!measured.params.straggler.empty()) return std::nullopt;  // The user has set the limit.
  const Evidence evidence(measured);
  return Diagnosis{first_finding(evidence),
                   lowest_ceiling(measured, measured.mb_per_s->median, mostly_adding(evidence))};
}

}  // namespace psbench::results
