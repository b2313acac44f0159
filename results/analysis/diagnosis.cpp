#include "psbench/results/analysis/diagnosis.h"

#include <algorithm>
#include <set>

#include "psbench/results/analysis/network_rules.h"

namespace psbench::results {
namespace {

constexpr double kBusyCpus = 0.7;
constexpr double kMostlyAdding = 0.5;
// Two ends that take turns are each busy for about half of the time.
constexpr double kWorking = 0.4;
// For a message this small, the per-message overhead exceeds the copy on any core.
constexpr double kTinyMessage = 1 << 10;
constexpr double kSmallMessage = 16 << 10;
// This is a third of one core's copy rate. A slower thread spends its time on something else.
constexpr double kSlowThreadMbPerS = 3000;

// If both ends are busy for less than this share, they wait for something other than each other.
constexpr double kHardlyWorking = 0.1;
// If a NIC runs at this share of line rate, a shortage of CPU cannot have cost much.
constexpr double kUndisturbedNic = 0.9;

// A kernel launch takes some microseconds, and a switch to another process over a hundred.
constexpr double kLongerThanALaunchUs = 50;
// Kernels reach about 85% of a GPU's memory bandwidth, so below this they run for half of the time.
constexpr double kIdleGpuMemory = 0.4;
// A GPU checks less than this in the time of a few launches, which --verify last needs too.
constexpr double kLongGpuCheckMb = 64;

bool on_gpu(const Case& measured) { return measured.params.text("memory") == "cuda"; }

bool all_tasks_have(const Case& measured, const std::string& key, const std::string& value) {
  return std::all_of(measured.tasks.begin(), measured.tasks.end(),
                     [&](const TaskRecord& task) { return fact_of(task, key) == value; });
}

// On a GPU, copies are timed as adding too, so the shares are trusted only within a single GPU.
bool has_clear_time_split(const Case& measured) {
  return !on_gpu(measured) ||
         (all_tasks_have(measured, "gpu.path", "ipc") && measured.shared_gpu.value_or(false));
}

bool mostly_adding(const Evidence& evidence) {
  return has_clear_time_split(evidence.measured) && evidence.receiver.adding_share >= kMostlyAdding;
}

std::optional<Finding> find_gpu_switching(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  if (!measured.shared_gpu.value_or(false) || !measured.messages_per_s) return std::nullopt;
  const TaskRecord& first = measured.tasks.at(0);
  const auto bandwidth = parse_count(fact_of(first, "gpu.memory_gb_per_s")).value_or(0);
  if (bandwidth == 0 || !all_tasks_have(measured, "gpu.uuid", fact_of(first, "gpu.uuid")) ||
      all_tasks_have(measured, "gpu.path", "staging"))
    return std::nullopt;
  // An add reads two bytes and writes one for each that it is sent, and a copy reads one.
  const double passes = measured.params.text("op") == "add" ? 3 : 2;
  const finding::GpuSwitching found{
      passes * evidence.wire_bytes / evidence.seconds / 1e9 / static_cast<double>(bandwidth),
      1e6 / *measured.messages_per_s};
  if (found.memory_load >= kIdleGpuMemory || found.message_us < kLongerThanALaunchUs)
    return std::nullopt;
  return found;
}

std::optional<Finding> find_small_messages(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  double messages = 0;
  for (const Repetition& each : measured.repetitions)
    messages += static_cast<double>(each.messages.value_or(0));
  if (messages == 0 || !measured.messages_per_s) return std::nullopt;
  if (evidence.busiest_share < kHardlyWorking && !evidence.cpus_are_full()) return std::nullopt;
  const double bytes = evidence.wire_bytes / messages;
  std::set<std::pair<std::string, int>> cpus;
  double threads = 0;
  for (const TaskRecord& task : measured.tasks) {
    if (task.role != measured.receiver) continue;
    threads += static_cast<double>(task.thread_cpus.size());
    for (const int cpu : task.cpus) cpus.emplace(task.host, cpu);
  }
  threads = std::max(1.0, std::min(threads, static_cast<double>(cpus.size())));
  const double mb_per_s_each = bytes * *measured.messages_per_s / kBytesPerMb / threads;
  // Larger messages also take time on the wire, so idle ends prove nothing about their CPU cost.
  if (bytes > kTinyMessage &&
      (bytes > kSmallMessage || mb_per_s_each > kSlowThreadMbPerS || evidence.ends_idle()))
    return std::nullopt;
  return finding::SmallMessages{bytes, *measured.messages_per_s};
}

std::optional<Finding> find_crowding(const Evidence& evidence) {
  const CpuUse& use = evidence.cpus;
  // Busy-polling also keeps a CPU loaded, so it is no evidence that links queue for a thread.
  const bool links_queue = use.links_share_threads && !use.spinning;
  if (use.busy_threads + (links_queue ? 1 : 0) <= use.cpus ||
      (use.load < kBusyCpus && !evidence.cpus_are_full()))
    return std::nullopt;
  // A lone server and worker fit their threads to the cores, so they never crowd two or more CPUs.
  if (evidence.measured.tasks.size() == 2 && use.cpus >= 2) return std::nullopt;
  return finding::Crowded{use.busy_threads, use.cpus, use.load};
}

std::optional<Finding> find_verifying(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  if (measured.verification != verification::kAll ||
      (evidence.busiest_share < kWorking && !evidence.cpus_are_full()))
    return std::nullopt;
  // On a shared GPU, a task's checks also wait for the other tasks' kernels.
  if (on_gpu(measured) &&
      (measured.shared_gpu.value_or(false) || operation_mb(measured) < kLongGpuCheckMb))
    return std::nullopt;
  for (const auto& [role, cost] : measured.roles) {
    const double verifying = cost.verifying_share.value_or(0);
    if (1 - cost.waiting_share >= evidence.busiest_share &&
        verifying > std::max(cost.moving_share, cost.adding_share))
      return finding::Verifying{verifying, cost.moving_share, cost.adding_share, role};
  }
  return std::nullopt;
}

std::optional<Finding> find_busy_end(const Evidence& evidence) {
  const Case& measured = evidence.measured;
  if (mostly_adding(evidence)) return finding::Adding{evidence.receiver.adding_share};
  if (evidence.busiest_share < kWorking) return std::nullopt;
  if (!has_clear_time_split(measured)) {
    if (!all_tasks_have(measured, "gpu.path", "staging")) return std::nullopt;
    return finding::GpuStaging{evidence.busiest_share};
  }
  for (const auto& [role, cost] : measured.roles) {
    if (1 - cost.waiting_share < evidence.busiest_share) continue;
    if (cost.adding_share > cost.moving_share) return finding::Adding{cost.adding_share};
    return finding::Copying{cost.moving_share, cost.adding_share, cost.verifying_share.value_or(0),
                            role};
  }
  return std::nullopt;
}

// On a saturated link the tasks have CPU time to spare, so losing some does not lower the rate.
bool link_is_full(const Evidence& evidence) {
  const auto nic = find_full_nic(evidence);
  return (nic && std::get<finding::FullNic>(*nic).nic_load >= kUndisturbedNic) ||
         find_full_path(evidence);
}

std::optional<Finding> find_cpu_shortage(const Evidence& evidence) {
  if (!evidence.is_short_of_cpu() || link_is_full(evidence) || find_unclear_path(evidence))
    return std::nullopt;
  if (evidence.throttled_share >= kThrottledShare) {
    return finding::Throttled{evidence.throttled_share,
                              evidence.largest_of("cgroup/throttled_seconds").host};
  }
  const HostCounter lost = evidence.largest_of("cpu/lost_seconds");
  const auto counters = evidence.measured.counters.find(lost.host);
  const double steal = counters == evidence.measured.counters.end()
                           ? 0
                           : counter_or_zero(counters->second, "cpu/steal_seconds");
  return finding::CpuTaken{evidence.taken_share, steal, lost.value, lost.host};
}

Finding first_finding(const Evidence& evidence) {
  for (const auto rule : {find_full_nic, find_full_path, find_loss, find_cpu_shortage,
                          find_full_window, find_unclear_path, find_gpu_switching, find_verifying,
                          find_small_messages, find_round_trips, find_crowding, find_busy_end}) {
    if (auto found = rule(evidence)) return *found;
  }
  const RoleCost& cost = evidence.receiver;
  return finding::Nothing{cost.moving_share, cost.adding_share, cost.verifying_share.value_or(0),
                          cost.waiting_share};
}

}  // namespace

std::optional<Finding> find_disturbance(const Case& measured) {
  return find_cpu_shortage(Evidence(measured));
}

std::size_t count_disturbed(const Case& measured) {
  if (link_is_full(Evidence(measured))) return 0;
  return std::count_if(
      measured.repetitions.begin(), measured.repetitions.end(), [&](const Repetition& repetition) {
        const Disturbance shares = disturbance_in(repetition, measured);
        return shares.throttled_share >= kThrottledShare || shares.neighbour_share >= kTakenShare;
      });
}

std::optional<Diagnosis> diagnose(const Case& measured) {
  if (!measured.mb_per_s || !measured.roles.contains(measured.receiver.value_or("")))
    return std::nullopt;
  if (is_held_back(measured)) return std::nullopt;
  const Evidence evidence(measured);
  return Diagnosis{first_finding(evidence),
                   lowest_ceiling(measured, measured.mb_per_s->median, mostly_adding(evidence))};
}

}  // namespace psbench::results
