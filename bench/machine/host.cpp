#include "psbench/bench/machine/host.h"

#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "built_in.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/machine/pinning.h"
#include "psbench/kernels/kernels.h"

namespace psbench::bench {
namespace {

std::string os_name() {
  constexpr std::string_view kKey = "PRETTY_NAME=\"";
  std::ifstream lines("/etc/os-release");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kKey)) return line.substr(kKey.size(), line.size() - kKey.size() - 1);
  }
  return "unknown";
}

// Returns the bracketed part of a line such as "always [madvise] never".
std::string chosen_value(std::string line) {
  std::replace(line.begin(), line.end(), '\t', ' ');
  const std::size_t open = line.find('[');
  return open == std::string::npos ? line : line.substr(open + 1, line.find(']') - open - 1);
}

results::Facts kernel_settings() {
  results::Facts settings;
  for (const auto& [key, file] : results::Facts{
           {"transparent_hugepage", "/sys/kernel/mm/transparent_hugepage/enabled"},
           {"cpu_governor", "/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"},
           {"clocksource", "/sys/devices/system/clocksource/clocksource0/current_clocksource"},
           {"tcp_congestion_control", "/proc/sys/net/ipv4/tcp_congestion_control"},
           {"tcp_rmem", "/proc/sys/net/ipv4/tcp_rmem"},
           {"tcp_wmem", "/proc/sys/net/ipv4/tcp_wmem"}}) {
    const std::string value = chosen_value(read_first_line(file));
    if (!value.empty()) settings[key] = value;
  }
  const auto limit_text = [](int resource) {
    const auto limit = hard_limit(resource);
    return limit ? std::to_string(*limit) : "unlimited";
  };
  settings["max_locked_bytes"] = limit_text(RLIMIT_MEMLOCK);
  // The usual size is left out, so that it is no difference from a file that does not record it.
  if (const auto page = ::sysconf(_SC_PAGESIZE); page != 4096)
    settings["page_bytes"] = std::to_string(page);
  settings["max_open_files"] = limit_text(RLIMIT_NOFILE);
  return settings;
}

}  // namespace

results::Host describe_cpus(const Topology& topology) {
  const std::vector<Cpu> cpus = topology.cpus();
  std::set<int> ids;
  std::set<int> nodes;
  for (const Cpu& cpu : cpus) {
    ids.insert(cpu.id);
    nodes.insert(cpu.node);
  }
  return {.cpu = topology.cpu_model(),
          .cores = count_cores(cpus),
          .numa_nodes = static_cast<std::uint32_t>(nodes.size()),
          .cpus = {ids.begin(), ids.end()}};
}

results::Host describe_host(const Topology& topology) {
  utsname system{};
  ::uname(&system);
  const results::Host processors = describe_cpus(topology);
  return {.name = system.nodename,
          .cpu = processors.cpu,
          .kernel = fmt::format("{} {} {}", system.sysname, system.release, system.machine),
          .os = os_name(),
          .cores = processors.cores,
          .numa_nodes = processors.numa_nodes,
          .cpus = processors.cpus,
          .cpu_quota = cpu_quota(),
          .memory_bytes = read_keyed_number("/proc/meminfo", "MemTotal:").value_or(0),
          .available_memory_bytes = available_memory(),
          .settings = kernel_settings(),
          .libraries = {{"compiler", __VERSION__},
                        {"glibc", ::gnu_get_libc_version()},
                        {"highway", kernels::highway_version()},
                        {"hwloc", hwloc_version()}}};
}

std::string psbench_version() { return kRelease; }

}  // namespace psbench::bench
