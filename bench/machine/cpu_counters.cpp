#include "psbench/bench/machine/cpu_counters.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <sstream>

#include "psbench/base/units.h"
#include "psbench/bench/machine/limits.h"

namespace psbench::bench {
namespace {

namespace fs = std::filesystem;
using Threads = std::vector<CpuSample::Thread>;

double tick_seconds() { return 1.0 / static_cast<double>(::sysconf(_SC_CLK_TCK)); }

std::vector<CpuSample::Cpu> read_cpu_times(const fs::path& root) {
  enum Column : std::uint8_t { kUser, kNice, kSystem, kIdle, kIo, kIrq, kSoftIrq, kSteal, kCount };
  std::vector<CpuSample::Cpu> cpus;
  std::ifstream stat(root / "proc/stat");
  for (std::string line; std::getline(stat, line) && line.starts_with("cpu");) {
    std::istringstream words(line);
    std::string name;
    std::array<double, kCount> ticks{};
    words >> name;
    for (double& count : ticks) words >> count;
    if (const auto id = parse_count(name.substr(3)); id && words) {
      cpus.push_back(
          {static_cast<int>(*id), (ticks[kUser] + ticks[kNice] + ticks[kSystem]) * tick_seconds(),
           (ticks[kIrq] + ticks[kSoftIrq]) * tick_seconds(), ticks[kSteal] * tick_seconds()});
    }
  }
  return cpus;
}

std::string allowed_cpus(const fs::path& thread) {
  std::ifstream status(thread / "status");
  for (std::string word; status >> word;) {
    if (word == "Cpus_allowed_list:" && status >> word) return word;
  }
  return "";
}

template <class Item>
std::map<int, Item> by_id(const std::vector<Item>& items) {
  std::map<int, Item> index;
  for (const Item& item : items) index[item.id] = item;
  return index;
}

// The threads that may run on the same CPUs.
struct Affinity {
  std::set<int> cpus;
  double running = 0;
  double runnable = 0;

  [[nodiscard]] bool overlaps(const Affinity& other) const {
    return std::any_of(cpus.begin(), cpus.end(), [&](int cpu) { return other.cpus.contains(cpu); });
  }
};

std::map<std::string, Affinity> by_affinity(const Threads& threads) {
  std::map<std::string, Affinity> groups;
  for (const CpuSample::Thread& thread : threads) {
    groups[thread.cpus].running += thread.running;
    groups[thread.cpus].runnable += thread.runnable;
  }
  for (auto& [list, group] : groups) {
    for (const int cpu : parse_cpu_list(list).value_or(std::vector<int>{})) group.cpus.insert(cpu);
  }
  return groups;
}

CpuSample::Cpu sum_over(const std::set<int>& wanted, const std::vector<CpuSample::Cpu>& cpus) {
  CpuSample::Cpu sum;
  for (const CpuSample::Cpu& cpu : cpus) {
    if (!wanted.contains(cpu.id)) continue;
    sum.processes += cpu.processes;
    sum.interrupts += cpu.interrupts;
    sum.steal += cpu.steal;
  }
  return sum;
}

// The time that a group lost to other processes and to steal, for each CPU that it wanted. Another
// process must have run there, and the group must have waited: either alone proves nothing.
double seconds_lost(const Affinity& group, const std::map<std::string, Affinity>& ours,
                    const std::vector<CpuSample::Cpu>& cpus, double seconds) {
  const CpuSample::Cpu used = sum_over(group.cpus, cpus);
  const auto width = static_cast<double>(group.cpus.size());
  const double rounding = width * tick_seconds();
  double other_processes = used.processes - rounding;
  for (const auto& [list, each] : ours) {
    if (each.overlaps(group)) other_processes -= each.running;
  }
  const double our_share = std::min(1.0, group.running / std::max(used.processes, rounding));
  const double stolen = std::max(0.0, used.steal - rounding) * our_share;
  const double wanted = std::clamp((group.running + group.runnable) / seconds, 1.0, width);
  return (std::clamp(other_processes, 0.0, group.runnable) + stolen) / wanted;
}

}  // namespace

CpuSample sample_cpus(const std::vector<int>& pids, const fs::path& root) {
  CpuSample sample{.cpus = read_cpu_times(root)};
  for (const int pid : pids) {
    std::error_code gone;
    for (fs::directory_iterator each(root / "proc" / std::to_string(pid) / "task", gone), end;
         each != end; each.increment(gone)) {
      const auto id = parse_count(each->path().filename().string());
      double running_ns = 0;
      double runnable_ns = 0;
      // A kernel without scheduler statistics reports zeros.
      if (std::ifstream(each->path() / "schedstat") >> running_ns >> runnable_ns &&
          running_ns > 0 && id) {
        sample.threads.push_back({static_cast<int>(*id), allowed_cpus(each->path()),
                                  running_ns / 1e9, runnable_ns / 1e9});
      }
    }
  }
  return sample;
}

CpuSample spent_between(const CpuSample& before, CpuSample after) {
  const auto cpus = by_id(before.cpus);
  const auto threads = by_id(before.threads);
  std::erase_if(after.cpus, [&](const auto& each) { return !cpus.contains(each.id); });
  std::erase_if(after.threads, [&](const auto& each) { return !threads.contains(each.id); });
  const auto subtract = [](double& from, double earlier) { from = std::max(0.0, from - earlier); };
  for (CpuSample::Cpu& cpu : after.cpus) {
    subtract(cpu.processes, cpus.at(cpu.id).processes);
    subtract(cpu.interrupts, cpus.at(cpu.id).interrupts);
    subtract(cpu.steal, cpus.at(cpu.id).steal);
  }
  for (CpuSample::Thread& thread : after.threads) {
    subtract(thread.running, threads.at(thread.id).running);
    subtract(thread.runnable, threads.at(thread.id).runnable);
  }
  return after;
}

results::Counters cpu_counters(const CpuSample& spent, const Threads& machine, double seconds) {
  results::Counters counters;
  const auto ours = by_affinity(machine);
  std::set<int> used;
  double lost = 0;
  for (const auto& [list, group] : by_affinity(spent.threads)) {
    if (group.cpus.empty()) continue;
    counters["cpu/running_seconds"] += group.running;
    counters["cpu/runnable_seconds"] += group.runnable;
    used.insert(group.cpus.begin(), group.cpus.end());
    lost = std::max(lost, seconds_lost(group, ours, spent.cpus, seconds));
  }
  if (used.empty() || spent.cpus.empty()) return counters;
  const CpuSample::Cpu sum = sum_over(used, spent.cpus);
  counters["cpu/all_processes_seconds"] = sum.processes;
  counters["cpu/interrupt_seconds"] = sum.interrupts;
  counters["cpu/steal_seconds"] = sum.steal;
  counters["cpu/lost_seconds"] = std::min(lost, seconds);
  return counters;
}

results::Counters cgroup_counters(const fs::path& root) {
  results::Counters counters;
  for (const fs::path& group : cgroup_folders(root, "cpu")) {
    const auto add = [&](const char* key, const char* name, double unit) {
      if (const auto number = read_keyed_number(group / "cpu.stat", name))
        counters[key] += static_cast<double>(*number) * unit;
    };
    add("cgroup/periods", "nr_periods", 1);
    add("cgroup/throttled_periods", "nr_throttled", 1);
    add("cgroup/throttled_seconds", "throttled_usec", 1e-6);
    add("cgroup/throttled_seconds", "throttled_time", 1e-9);
  }
  return counters;
}

}  // namespace psbench::bench
