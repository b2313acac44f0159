#include "psbench/bench/suite/fit.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "psbench/bench/error.h"
#include "psbench/bench/host/limits.h"
#include "psbench/bench/suite/parameters.h"

namespace psbench::bench {
namespace {

// On a GPU, a task needs host memory only to stage, for each link and direction.
std::uint64_t host_bytes(const Job& job, TaskId task) {
  const Workload& workload = job.workload;
  if (!job.on_gpu) return workload.tensor_bytes(task);
  if (needs_gpu(job.transport)) return 0;
  return workload.data_bytes(task) * (task.role == Role::Server ? workload.workers : 1) *
         (workload.strategy == Strategy::Both ? 2 : 1);
}

void check_descriptors(std::uint64_t needed, const std::string& host,
                       std::optional<std::uint64_t> limit, const char* other_fix) {
  constexpr std::uint64_t kFilesPerProcess = 32;
  if (!limit || kFilesPerProcess + needed <= *limit) return;
  throw UsageError(fmt::format(
      "this needs {} file descriptors in one process, and {} allows {}; raise `ulimit -Hn`, or {}",
      kFilesPerProcess + needed, host, *limit, other_fix));
}

}  // namespace

void check_fit(const Job& job, const Layout& layout, const std::vector<Site>& sites) {
  constexpr std::uint64_t kBytesPerProcess = 4 << 20;
  constexpr std::uint64_t kBytesPerLink = 1 << 20;
  constexpr std::uint64_t kFilesPerLink = 4;

  std::map<std::string, std::uint64_t> bytes_on_machine;
  std::vector<std::uint64_t> tasks_under(sites.size());
  std::vector<std::uint64_t> most_links(sites.size());
  for (const TaskId& task : job.tasks()) {
    const std::size_t agent = layout.seat_of(task).agent;
    const std::uint64_t links = job.workload.links_of(task.role);
    bytes_on_machine[sites[agent].where.machine] +=
        host_bytes(job, task) + kBytesPerProcess + links * kBytesPerLink;
    ++tasks_under[agent];
    most_links[agent] = std::max(most_links[agent], links);
  }
  for (std::size_t agent = 0; agent < sites.size(); ++agent) {
    const results::Host& host = sites[agent].host;
    if (tasks_under[agent] == 0 || host.memory_bytes == 0) continue;
    if (const auto bytes = bytes_on_machine[sites[agent].where.machine];
        bytes > host.available_memory_bytes) {
      throw UsageError(
          fmt::format("this needs {} MB of memory, and {} has {} MB available within its cgroup; "
                      "lower --data-mb or --workers",
                      bytes / 1'000'000, host.name, host.available_memory_bytes / 1'000'000));
    }
    check_descriptors(std::max(tasks_under[agent], most_links[agent] * kFilesPerLink), host.name,
                      transport::parse_count(host.settings.at("max_open_files")),
                      "lower --ps and --workers");
  }
}

void check_descriptors_for_agents(std::size_t agents) {
  check_descriptors(2 * agents, "this host", hard_limit(RLIMIT_NOFILE), "use fewer hosts");
}

}  // namespace psbench::bench
