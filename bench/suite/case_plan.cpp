#include "psbench/bench/suite/case_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/bench/error.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/workload/contents.h"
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

Job make_job(const results::Params& params, std::uint16_t starting_port) {
  const Workload workload{
      .strategy = enum_named<Strategy>(kStrategyNames, params.strategy),
      .op = enum_named<Op>(kOpNames, params.op),
      .dtype = enum_named<kernels::DType>(kDTypeNames, params.dtype),
      .servers = params.ps,
      .workers = params.workers,
      .elements = static_cast<std::uint64_t>(std::llround(params.data_mb * results::kBytesPerMb)) /
                  kElementBytes,
      .chunk_elements = chunk_bytes(params) / kElementBytes,
      .iters = params.iters};
  check_workload(workload);
  if (starting_port + params.ps - 1 > UINT16_MAX) {
    throw UsageError(
        fmt::format("{} servers need ports past 65535; lower --starting-port", params.ps));
  }
  return {.workload = workload,
          .transport = params.transport,
          .options = params.options,
          .pin = enum_named<PinPolicy>(kPinNames, params.pin),
          .server_cpus = parse_cpu_list(params.ps_cpus).value_or(std::vector<int>{}),
          .worker_cpus = parse_cpu_list(params.worker_cpus).value_or(std::vector<int>{}),
          .wait = enum_named<WaitPolicy>(kWaitNames, params.wait),
          .starting_port = starting_port,
          .on_gpu = params.memory == "cuda",
          .gpus = params.gpus.empty() ? std::vector<std::string>{} : split_at_commas(params.gpus)};
}

void check_fit(const Job& job, const std::vector<TaskId>& tasks, const results::Host& host) {
  constexpr std::uint64_t kBytesPerProcess = 4 << 20;
  constexpr std::uint64_t kBytesPerLink = 1 << 20;
  constexpr std::uint64_t kFilesPerProcess = 32;
  constexpr std::uint64_t kFilesPerLink = 4;

  std::uint64_t bytes = 0;
  std::uint64_t files = kFilesPerProcess + tasks.size();
  for (const TaskId& task : tasks) {
    const std::uint64_t links = job.workload.links_of(task.role);
    bytes += host_bytes(job, task) + kBytesPerProcess + links * kBytesPerLink;
    files = std::max(files, kFilesPerProcess + links * kFilesPerLink);
  }
  if (bytes > host.available_memory_bytes) {
    throw UsageError(
        fmt::format("this needs {} MB of memory, and {} has {} MB available within its cgroup; "
                    "lower --data-mb or --workers",
                    bytes / 1'000'000, host.name, host.available_memory_bytes / 1'000'000));
  }
  const auto limit = transport::parse_count(host.settings.at("max_open_files"));
  if (limit && files > *limit) {
    throw UsageError(
        fmt::format("this needs {} file descriptors in one process, and {} allows {}; "
                    "raise `ulimit -Hn`, or lower --ps and --workers",
                    files, host.name, *limit));
  }
}

void describe_plan(const Job& job, const results::Host& host, const Topology& topology,
                   results::Case& planned) {
  const std::vector<TaskId> tasks = job.tasks();
  const PinPlan plan = job.plan(tasks, topology.cpus(), host.cpu_quota);
  planned.chunk_bytes = job.workload.shard(0).chunk * kElementBytes;
  planned.warmup_iters = job.workload.warmup();
  if (plan.note) planned.notes = {*plan.note};
  planned.tasks.clear();
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const std::set<int> cpus(plan.tasks[i].cpus.begin(), plan.tasks[i].cpus.end());
    planned.tasks.push_back(
        {.role = role_name(tasks[i].role),
         .index = tasks[i].index,
         .host = host.name,
         .cpus = cpus.empty() ? host.cpus : std::vector<int>(cpus.begin(), cpus.end()),
         .thread_cpus = plan.tasks[i].cpus,
         .bytes = job.workload.data_bytes(tasks[i])});
  }
}

}  // namespace psbench::bench
