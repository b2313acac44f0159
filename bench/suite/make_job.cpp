#include "psbench/bench/suite/make_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "psbench/bench/error.h"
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
  const bool one_message = params.chunk == "whole";
  const std::uint64_t most =
      params.memory != "host" || one_cpu || one_message ? 1 : description.auto_streams;
  const std::uint64_t streams = options.number(key).value_or(
      std::clamp<std::uint64_t>(smallest / kElementsForAStream, 1, most));
  if (streams > smallest) {
    throw UsageError(fmt::format("{} is {}, and a shard has only {} elements; lower it", key,
                                 streams, smallest));
  }
  return static_cast<std::uint32_t>(streams);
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

}  // namespace psbench::bench
