#include "psbench/bench/suite/case_plan.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/bench/error.h"
#include "psbench/bench/host/limits.h"
#include "psbench/bench/model/placement.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/workload/contents.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

using kernels::kElementBytes;

template <class Enum>
Enum enum_named(const std::vector<std::string>& names, const std::string& name) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw UsageError(fmt::format("unknown value '{}'", name));
  return static_cast<Enum>(found - names.begin());
}

std::uint64_t chunk_bytes(const results::Params& params) {
  if (params.chunk == "auto")
    return transport::find_transport(params.transport).describe().auto_chunk;
  return transport::parse_bytes(params.chunk).value_or(0);
}

// On a GPU, a task needs host memory only to stage, for each link and direction.
std::uint64_t host_bytes(const Job& job, TaskId task) {
  const Workload& workload = job.workload;
  if (!job.on_gpu) return workload.tensor_bytes(task);
  if (needs_gpu(job.transport)) return 0;
  return workload.data_bytes(task) * (task.role == Role::Server ? workload.workers : 1) *
         (workload.strategy == Strategy::Both ? 2 : 1);
}

std::set<std::string> seated_in(const Layout& layout, const std::vector<Site>& sites,
                                std::string Whereabouts::* place) {
  std::set<std::string> places;
  for (const auto* seats : {&layout.servers, &layout.workers}) {
    for (const Seat& seat : *seats) places.insert(sites[seat.agent].where.*place);
  }
  return places;
}

void check_descriptors(std::uint64_t needed, const std::string& host,
                       std::optional<std::uint64_t> limit, const char* other_fix) {
  constexpr std::uint64_t kFilesPerProcess = 32;
  if (!limit || kFilesPerProcess + needed <= *limit) return;
  throw UsageError(fmt::format(
      "this needs {} file descriptors in one process, and {} allows {}; raise `ulimit -Hn`, or {}",
      kFilesPerProcess + needed, host, *limit, other_fix));
}

std::optional<Straggler> straggler_of(const results::Params& params) {
  const auto parsed = parse_task_and_time(params.straggler, '=');
  if (!parsed) return std::nullopt;
  if (parsed->first.index >= params.workers) {
    throw UsageError(
        fmt::format("--straggler names {}, and workers are numbered from 0; raise --workers",
                    parsed->first.name()));
  }
  return Straggler{parsed->first.index, parsed->second};
}

void shard_model(const results::Params& params, Workload& workload) {
  const std::uint64_t limit = transport::parse_bytes(params.fuse).value_or(0) / kElementBytes;
  for (const Model& tensors :
       place(scaled_to(find_model(params.model), workload.elements), params.ps,
             enum_named<PlacementPolicy>(kPlacementNames, params.placement))) {
    workload.batch_ends.push_back(fuse(tensors, limit));
  }
  workload.servers = workload.batch_ends.size();
}

std::uint32_t streams_for(const results::Params& params, const Workload& workload) {
  // Smaller shards are near the cache or come many at a time, and gain little from more threads.
  constexpr std::uint64_t kElementsForAStream = 2'000'000;
  const transport::Description description = transport::find_transport(params.transport).describe();
  const transport::Options options(description.options, params.options);
  const std::string key = transport::streams_key(params.transport);
  if (!options.values().contains(key)) return 1;
  std::uint64_t smallest = UINT64_MAX;
  for (std::uint32_t server = 0; server < workload.servers; ++server)
    smallest = std::min(smallest, workload.shard(server).elements);
  // More threads cannot help a GPU, nor a role that has been given one CPU.
  const bool one_cpu =
      transport::parse_count(params.ps_cpus) || transport::parse_count(params.worker_cpus);
  const std::uint64_t most = params.memory != "host" || one_cpu ? 1 : description.auto_streams;
  const std::uint64_t streams = options.number(key).value_or(
      std::clamp<std::uint64_t>(smallest / kElementsForAStream, 1, most));
  if (streams > smallest) {
    throw UsageError(fmt::format("{} is {}, and a shard has only {} elements; lower it", key,
                                 streams, smallest));
  }
  return static_cast<std::uint32_t>(streams);
}

void describe_model(const Workload& workload, results::Case& planned) {
  const results::Params& params = planned.params;
  const Model& model = find_model(params.model);
  results::ModelPlan& plan =
      planned.model.emplace(results::ModelPlan{model.size(), workload.elements});
  for (std::uint32_t server = 0; server < workload.servers; ++server) {
    for (std::uint32_t stream = 0; stream < workload.streams; ++stream) {
      const Shard stripe = workload.stripe(server, stream);
      stripe.for_each_batch([&](std::uint64_t begin, std::uint64_t end) {
        plan.messages += kernels::Range{begin, end, stripe.chunk}.count();
      });
      planned.chunk_bytes = std::max(planned.chunk_bytes, stripe.chunk * kElementBytes);
    }
    const auto held = static_cast<double>(workload.shard(server).elements);
    plan.imbalance =
        std::max(plan.imbalance, held * params.ps / static_cast<double>(plan.elements) - 1);
  }
  if (workload.elements != total_elements(model)) {
    planned.notes.push_back(
        fmt::format("--data-mb scales the model from its {} elements", total_elements(model)));
  }
  if (workload.servers < params.ps) {
    planned.notes.push_back(fmt::format("{} of {} servers hold nothing, and are not started",
                                        params.ps - workload.servers, params.ps));
  }
}

void check_workload(const Workload& workload) {
  if (workload.servers > workload.elements) {
    throw UsageError(
        fmt::format("there are more shards ({}) than elements ({}); lower --ps or raise --data-mb",
                    workload.servers, workload.elements));
  }
  // A chunk holds a stamp for each worker, and at least as much other data.
  const std::uint64_t smallest = 2ULL * workload.workers;
  if (workload.chunk_elements != 0 && workload.chunk_elements < smallest) {
    throw UsageError(fmt::format("--chunk must be at least 8 bytes for each worker; use {} or more",
                                 smallest * kElementBytes));
  }
  if (workload.rounds() > max_rounds(workload)) {
    throw UsageError(
        fmt::format("float32 sums stay exact for only {} iterations here; lower "
                    "--iters or use --dtype int32",
                    max_rounds(workload) - workload.warmup() - 1));
  }
}

}  // namespace

Job make_job(const results::Params& params) {
  Workload workload{
      .strategy = enum_named<Strategy>(kStrategyNames, params.strategy),
      .op = enum_named<Op>(kOpNames, params.op),
      .dtype = enum_named<kernels::DType>(kDTypeNames, params.dtype),
      .servers = params.ps,
      .workers = params.workers,
      .elements = static_cast<std::uint64_t>(std::llround(params.data_mb * results::kBytesPerMb)) /
                  kElementBytes,
      .chunk_elements = chunk_bytes(params) / kElementBytes,
      .iters = params.iters,
      .sync = params.sync,
      .straggler = straggler_of(params)};
  if (!params.model.empty()) shard_model(params, workload);
  check_workload(workload);
  workload.streams = streams_for(params, workload);
  return {.workload = workload,
          .transport = params.transport,
          .options = params.options,
          .pin = enum_named<PinPolicy>(kPinNames, params.pin),
          .server_cpus = parse_cpu_list(params.ps_cpus).value_or(std::vector<int>{}),
          .worker_cpus = parse_cpu_list(params.worker_cpus).value_or(std::vector<int>{}),
          .wait = enum_named<WaitPolicy>(kWaitNames, params.wait),

          .on_gpu = params.memory == "cuda",
          .gpus = params.gpus.empty() ? std::vector<std::string>{}
                                      : results::split_trimmed(params.gpus, ',')};
}

bool on_one_host(const Layout& layout, const std::vector<Site>& sites) {
  return seated_in(layout, sites, &Whereabouts::host).size() == 1;
}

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

void describe_plan(const Job& job, const Layout& layout, const std::vector<Site>& sites,
                   results::Case& planned) {
  planned.chunk_bytes = job.workload.stripe(0, 0).chunk * kElementBytes;
  planned.warmup_iters = job.workload.warmup();
  planned.tasks.clear();
  for (const TaskId task : job.tasks()) {
    const Seat& seat = layout.seat_of(task);
    const bool listens = task.role == Role::Server && seat.port != 0;
    planned.tasks.push_back({.role = role_name(task.role),
                             .index = task.index,
                             .host = sites[seat.agent].host.name,
                             .port = listens ? std::optional(seat.port) : std::nullopt,
                             .bytes = job.workload.data_bytes(task)});
  }
  planned.notes.clear();
  if (!planned.params.model.empty()) describe_model(job.workload, planned);
  std::set<std::string> hosts;
  for (const Site& site : sites) hosts.insert(site.where.host);
  const std::size_t used = seated_in(layout, sites, &Whereabouts::host).size();
  if (used < hosts.size()) {
    planned.notes.push_back(fmt::format("{} of {} hosts have no task; raise --ps and --workers",
                                        hosts.size() - used, hosts.size()));
  }
  const auto machines = seated_in(layout, sites, &Whereabouts::machine);
  if (!machines.contains("") && machines.size() < used)
    planned.notes.emplace_back("hosts share a machine, so their traffic may cross no real network");
  if (sites.size() > 1 && hosts.size() == 1)
    planned.notes.emplace_back("all agents are on one host, so no traffic crosses a network");
}

void describe_pinning(const Job& job, const results::Host& host, const Topology& topology,
                      results::Case& planned) {
  std::vector<Posting> postings;
  for (const TaskId task : job.tasks()) postings.push_back({task});
  const PinPlan plan = job.plan(postings, topology.cpus(), host.cpu_quota);
  if (plan.note) planned.notes.push_back(*plan.note);
  for (std::size_t i = 0; i < postings.size(); ++i) {
    const std::set<int> cpus(plan.tasks[i].cpus.begin(), plan.tasks[i].cpus.end());
    planned.tasks[i].cpus = cpus.empty() ? host.cpus : std::vector<int>(cpus.begin(), cpus.end());
    planned.tasks[i].thread_cpus = plan.tasks[i].cpus;
  }
}

}  // namespace psbench::bench
