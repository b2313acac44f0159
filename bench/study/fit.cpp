#include "psbench/bench/study/fit.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/base/units.h"
#include "psbench/bench/machine/limits.h"
#include "psbench/bench/spec/parameters.h"

namespace psbench::bench {
namespace {

// A task on a GPU needs host buffers only for staging, one for each link and direction.
std::uint64_t host_bytes(const Job& job, const TaskPlan& plan, bool stages) {
  // Building the steps briefly takes twice their size.
  std::uint64_t bytes = 2 * plan.steps * sizeof(Step);
  if (!job.on_gpu) {
    for (const std::uint64_t buffer : plan.buffer_sizes()) bytes += buffer;
  } else if (stages) {
    for (const LinkPlan& link : plan.links) bytes += link.outbox.size + link.incoming.size;
  }
  return bytes;
}

// A host that has not been contacted yet is assumed to be a separate machine.
const std::string& machine_of(const AgentInfo& agent) {
  return agent.where.machine.empty() ? agent.where.host : agent.where.machine;
}

// Only a network interface has an MTU among its facts.
bool has_rdma_port(const AgentInfo& agent) {
  return std::ranges::any_of(agent.nics, [](auto& nic) { return !nic.second.contains("mtu"); });
}

std::string further_fix(const Workload& workload) {
  if (workload.in_flight > 1) return ", or --in-flight";
  if (const auto leaner = leaner_algorithm(workload)) return ", or use --algorithm " + *leaner;
  // A collective's plan has steps for each bucket, and with this many they dominate its memory.
  constexpr std::size_t kManyBuckets = 1000;
  const bool many = !workload.bucket_ends.empty() && workload.bucket_ends[0].size() > kManyBuckets;
  return many && !workload.algorithm.empty() ? ", or use --fuse" : "";
}

std::string what_to_lower(const Workload& workload) {
  return workload.replay ? "--scale" : "--data-mb or --workers" + further_fix(workload);
}

std::optional<std::string> lack_of_descriptors(std::uint64_t needed, const std::string& host,
                                               std::optional<std::uint64_t> limit,
                                               const char* other_fix) {
  constexpr std::uint64_t kFilesPerProcess = 32;
  if (!limit || kFilesPerProcess + needed <= *limit) return std::nullopt;
  return fmt::format(
      "this needs {} file descriptors in one process, and {} allows {}; raise `ulimit -Hn`, or {}",
      kFilesPerProcess + needed, host, *limit, other_fix);
}

}  // namespace

Fit fit_of(const Job& job, const Layout& layout, const std::vector<AgentInfo>& agent_infos,
           Fit fit) {
  // This covers a process's heap, stacks and page tables. The program's own pages are shared.
  constexpr std::uint64_t kBytesPerProcess = 1'500'000;
  const transport::Traits& traits = transport::find_traits(job.transport);
  const transport::Options options(transport::find_transport(job.transport).describe().options,
                                   job.options);
  const bool stages = job.on_gpu && !needs_gpu(job.transport);
  const bool one_host = on_one_host(layout, agent_infos);
  const std::unique_ptr<Pattern> pattern = make_pattern(job.workload);

  // Cache the sizes, since most links are alike and there may be a million.
  std::map<std::tuple<std::uint64_t, std::uint64_t, bool, bool>, std::uint64_t> known_loads;
  const auto bytes_of = [&](const LinkPlan& link, bool rdma) {
    const bool lands = link.lands;
    const auto [known, is_new] =
        known_loads.try_emplace({link.max_payload, link.incoming.size, lands, rdma});
    if (is_new)
      known->second =
          traits.link_bytes({options, one_host, link.max_payload, link.incoming.size, lands, rdma});
    return known->second;
  };

  std::vector<std::uint64_t> tasks_under(agent_infos.size());
  std::vector<std::uint64_t> most_descriptors(agent_infos.size());
  for (const TaskId& task : job.workload.tasks()) {
    const std::size_t agent = layout.location_of(task).agent;
    const TaskPlan plan = pattern->plan(task);
    const std::string& machine = machine_of(agent_infos[agent]);
    std::uint64_t bytes = host_bytes(job, plan, stages) + kBytesPerProcess;
    const bool rdma = has_rdma_port(agent_infos[agent]);
    const std::uint64_t threads = job.threads_for(plan, agent_infos[agent].host.cores);
    bytes +=
        threads * traits.thread_bytes({.options = options, .one_host = one_host, .has_rdma = rdma});
    for (const LinkPlan& link : plan.links) bytes += bytes_of(link, rdma);
    fit.memory_bytes = std::max(fit.memory_bytes, fit.bytes_on_machine[machine] += bytes);
    for (const MemoryPool& pool : agent_infos[agent].memory_pools)
      fit.bytes_in_pool[{machine, pool.id}] += bytes;
    ++tasks_under[agent];
    most_descriptors[agent] =
        std::max(most_descriptors[agent], plan.links.size() * traits.link_descriptors +
                                              (rdma ? threads * traits.thread_descriptors : 0));
  }
  for (std::size_t agent = 0; agent < agent_infos.size() && !fit.problem; ++agent) {
    const results::Host& host = agent_infos[agent].host;
    fit.cpus = std::max<std::uint32_t>(fit.cpus, tasks_under[agent] * job.workload.streams);
    if (tasks_under[agent] == 0 || host.memory_bytes == 0) continue;
    fit.problem = lack_of_descriptors(
        std::max(tasks_under[agent], most_descriptors[agent]), host.name,
        parse_count(host.settings.at("max_open_files")),
        job.workload.servers > 0 ? "lower --ps and --workers" : "lower --workers");
    std::uint64_t least = UINT64_MAX;
    for (const auto& [id, available] : agent_infos[agent].memory_pools) {
      const std::uint64_t bytes = fit.bytes_in_pool[{machine_of(agent_infos[agent]), id}];
      if (bytes <= available || available >= least) continue;
      least = available;
      fit.problem = fmt::format(
          "this needs {} MB of memory, and {} has {} MB available within its cgroup; lower {}",
          bytes / 1'000'000, host.name, available / 1'000'000, what_to_lower(job.workload));
    }
  }
  return fit;
}

std::optional<std::string> lack_of_dev_shm(const Deployment& deployment,
                                           const std::vector<AgentInfo>& agent_infos) {
  const std::unique_ptr<Pattern> pattern = make_pattern(deployment.job.workload);
  std::map<std::pair<std::string, std::string>, std::uint64_t> needed_in;
  std::map<std::size_t, const std::uint64_t*> needed_under;
  for (const TaskId task : deployment.job.workload.tasks()) {
    const std::size_t agent = deployment.layout.location_of(task).agent;
    const std::uint64_t each = deployment.probe_by_agent[agent].dev_shm_bytes;
    if (each == 0) continue;
    std::uint64_t& needed =
        needed_in[{machine_of(agent_infos[agent]), agent_infos[agent].mark.dev_shm}];
    needed += each * pattern->plan(task).links.size();
    needed_under[agent] = &needed;
  }
  for (const auto& [agent, needed] : needed_under) {
    const std::uint64_t free = deployment.probe_by_agent[agent].dev_shm_free_bytes;
    if (*needed <= free) continue;
    return fmt::format(
        "its links need {} MB of it, and {} has {} MB free; enlarge it, as docker's --shm-size "
        "does, "
        "or lower --ps and --workers",
        *needed / 1'000'000 + 1, agent_infos[agent].host.name, free / 1'000'000);
  }
  return std::nullopt;
}

void check_descriptors_for_agents(std::size_t agents) {
  if (const auto problem = lack_of_descriptors(2 * agents, "this host", hard_limit(RLIMIT_NOFILE),
                                               "use fewer hosts"))
    throw UsageError(*problem);
}

}  // namespace psbench::bench
