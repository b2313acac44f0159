#include "psbench/results/diagnosis.h"

#include <fmt/format.h>

#include <cstdlib>
#include <set>

#include "psbench/results/report/table.h"
#include "psbench/results/statistics.h"

namespace psbench::results {
namespace {

constexpr double kBusyCpus = 0.7;
constexpr double kMostlyAdding = 0.5;
constexpr double kMostlyWaiting = 0.8;
constexpr double kLineRate = 0.8;

// The payload that the servers' NICs could carry, if their rate is known and they are real.
std::optional<double> nic_ceiling(const Case& measured) {
  std::map<std::string, double> gbit_of_port;
  for (Task task : measured.tasks) {
    const double gbit = std::strtod(task.in_force["verbs.link_gbit_per_s"].c_str(), nullptr);
    if (task.role == "ps" && gbit > 0) {
      gbit_of_port[task.host + task.in_force["verbs.device"] + task.in_force["verbs.port"]] = gbit;
    }
  }
  if (gbit_of_port.empty() || measured.emulated) return std::nullopt;
  double total = 0;
  for (const auto& [port, gbit] : gbit_of_port) total += gbit * 125;
  // A lone link of `both` reads and pushes in turn; several can use both directions at once.
  const bool takes_turns = measured.params.strategy == "both" && measured.tasks.size() == 2 &&
                           measured.tasks[0].thread_cpus.size() <= 1;
  return takes_turns ? total / 2 : total;
}

// On a GPU the time of copies counts as adding too, so the link's kind has to decide.
bool mostly_adding(const Case& measured, const RoleCost& cost) {
  const bool has_a_wire =
      measured.params.memory == "cuda" &&
      (measured.params.transport != "cuda-ipc" || !measured.shared_gpu.value_or(false));
  return cost.adding_share >= kMostlyAdding && !has_a_wire;
}

void set_ceiling(const Case& measured, double rate, bool adding, Limit& limit) {
  const auto consider = [&](const char* name, double ceiling) {
    if (ceiling <= 0 || (limit.ceiling_mb_per_s && *limit.ceiling_mb_per_s <= ceiling)) return;
    limit.ceiling = name;
    limit.ceiling_mb_per_s = ceiling;
    limit.share = rate / ceiling;
  };
  const Ceilings& samples = measured.ceilings;
  if (!samples.add_mb_per_s.empty()) consider("the in-process add", median(samples.add_mb_per_s));
  // Where the add reads the sender's memory itself, an overwrite is other work, and no bound on it.
  if (!adding && !samples.assign_mb_per_s.empty())
    consider("the same link without the add", median(samples.assign_mb_per_s));
  // Traffic within one host turns round in the NIC, and may exceed the wire's rate.
  if (const auto nic = nic_ceiling(measured); nic && rate <= *nic) consider("the NIC's rate", *nic);
}

}  // namespace

std::optional<Limit> diagnose(const Case& measured) {
  const std::string receiver = measured.params.strategy == "pull" ? "worker" : "ps";
  if (!measured.mb_per_s || !measured.roles.contains(receiver)) return std::nullopt;
  if (!measured.params.straggler.empty()) return std::nullopt;  // The user has set the limit.
  const double rate = measured.mb_per_s->median;
  Limit limit;
  const RoleCost& cost = measured.roles.at(receiver);
  const bool adding = mostly_adding(measured, cost);
  set_ceiling(measured, rate, adding, limit);

  std::set<std::pair<std::string, int>> cpus;
  std::size_t threads = 0;
  for (const Task& task : measured.tasks) {
    // A sender that only hands over its pages needs no core of its own.
    const auto own = measured.roles.find(task.role);
    const bool idle = task.role != receiver && own != measured.roles.end() &&
                      own->second.waiting_share > kMostlyWaiting;
    if (!idle) threads += task.thread_cpus.size();
    for (const int cpu : task.cpus) cpus.emplace(task.host, cpu);
  }
  const double busy = cpus.empty() ? 0
                                   : cpu_seconds_per_gb(measured.roles) * rate / 1000 /
                                         static_cast<double>(cpus.size());

  const bool at_line_rate = limit.ceiling == "the NIC's rate" && limit.share >= kLineRate;

  if (threads > cpus.size() && busy >= kBusyCpus && !at_line_rate) {
    limit.cause = "cores";
    limit.sentence = fmt::format("Limited by too few cores: {} threads keep {} CPUs {:.0f}% busy.",
                                 threads, cpus.size(), std::min(100.0, 100 * busy));
  } else if (adding && !at_line_rate) {
    limit.cause = "add";
    limit.sentence = fmt::format("Limited by the add, which takes {:.0f}% of the receiver's time.",
                                 100 * cost.adding_share);
  } else {
    limit.cause = "wire";
    limit.sentence = fmt::format(
        "Limited by the wire: the receiver spends {:.0f}% of its time moving data and {:.0f}% "
        "waiting.",
        100 * cost.moving_share, 100 * cost.waiting_share);
  }
  if (limit.ceiling && limit.share && limit.ceiling_mb_per_s) {
    limit.sentence += fmt::format(" It reaches {:.0f}% of {} ({} MB/s).", 100 * *limit.share,
                                  *limit.ceiling, format_figure(*limit.ceiling_mb_per_s));
  }
  return limit;
}

}  // namespace psbench::results
