#include "psbench/bench/study/make_job.h"

#include <fmt/format.h>

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>

#include "psbench/base/errors.h"
#include "psbench/bench/patterns/schedule/participant.h"
#include "psbench/bench/patterns/schedule/traffic.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/spec/traffic_matrix.h"

namespace psbench::bench {
namespace {

using kernels::kWordBytes;

// A flat vector is one tensor, or with --block one sparse tensor.
Model model_of(const CaseSpec& spec) {
  if (!spec.model.empty()) {
    const Model model = find_model(spec.model).in_elements(kernels::element_bytes(spec.dtype));
    return scaled_to(model, spec.elements());
  }
  if (spec.block_bytes == 0) return {{spec.elements()}};
  const std::uint64_t least = 2 * kWordBytes * spec.workers;
  if (spec.block_bytes % kWordBytes != 0 || spec.block_bytes < least) {
    throw UsageError(fmt::format(
        "--block must be a multiple of 4 bytes, and at least 8 for each worker; use {} or more",
        least));
  }
  const std::uint64_t blocks = spec.bytes / spec.block_bytes;
  if (blocks < spec.servers) {
    throw UsageError(fmt::format(
        "there are more shards ({}) than blocks ({}); lower --block or --ps, or raise --data-mb",
        spec.servers, blocks));
  }
  return {.sparse = {{blocks, spec.block_bytes / kernels::element_bytes(spec.dtype),
                      spec.touch_percent / 100}}};
}

bool has_padding(const CaseSpec& spec, std::uint64_t elements) {
  return elements * kernels::element_bytes(spec.dtype) % kWordBytes != 0;
}

void lay_out_dense(const CaseSpec& spec, Sizes tensors, Workload& workload) {
  for (std::uint64_t& size : tensors) {
    if (has_padding(spec, size)) workload.padding_bytes += kernels::element_bytes(spec.dtype);
    size = kernels::words_for(spec.dtype, size);
  }
  workload.words = sum_of(tensors);
  workload.servers = spec.has_collective() || tensors.empty() ? 0 : spec.servers;
  if (spec.model.empty() || tensors.empty()) return;
  for (const Sizes& shard : spec.has_collective() ? std::vector<Sizes>{tensors}
                                                  : place(tensors, spec.servers, spec.placement)) {
    workload.bucket_ends.push_back(fuse(shard, spec.fuse_bytes / kWordBytes));
  }
  if (!spec.has_collective()) workload.servers = workload.bucket_ends.size();
}

void lay_out_job(const CaseSpec& spec, Workload& workload) {
  const Schedule& schedule = *spec.job->schedule;
  workload.servers = 0;
  workload.replay = {spec.job->schedule, spec.reduction(),
                     sent_bytes_by_rank(schedule, spec.reduction()),
                     transport::find_traits(spec.transport).lands_at_destination};
  for (const ScheduledOperation& operation : schedule.operations)
    workload.words = std::max(workload.words, words_of(operation, spec.reduction()));
}

// Servers that hold nothing are left out.
void lay_out_tensors(const CaseSpec& spec, Workload& workload) {
  if (spec.job) return lay_out_job(spec, workload);
  if (!spec.matrix.empty()) {
    TrafficMatrix matrix =
        find_matrix(spec.matrix).scaled_to(kernels::words_for(spec.dtype, spec.elements()));
    workload.servers = 0;
    workload.words = matrix.mean_words();
    workload.matrix = std::move(matrix.words);
    return;
  }
  const Model model = model_of(spec);
  lay_out_dense(spec, spec.has_servers() ? model.dense : model.as_dense(), workload);
  if (!spec.has_servers() || model.sparse.empty()) return;
  const Sizes served = spec.has_collective() ? Sizes{} : model.dense;
  for (const std::vector<SparseTensor>& shard :
       place(model.sparse, served, spec.servers, spec.placement)) {
    std::vector<SparseShard>& held = workload.sparse.emplace_back();
    for (const SparseTensor& tensor : shard) {
      held.push_back({kernels::words_for(spec.dtype, tensor.row_elements), tensor.rows,
                      tensor.share, has_padding(spec, tensor.row_elements)});
    }
  }
  workload.servers = std::max<std::uint32_t>(workload.servers, workload.sparse.size());
  workload.sparse.resize(workload.servers);
  if (!spec.has_collective() && !workload.bucket_ends.empty())
    workload.bucket_ends.resize(workload.servers);
}

std::string algorithm_for(const CaseSpec& spec, const Workload& workload, bool one_host) {
  if (!spec.has_collective()) return "";
  // Each link may stage its whole window, and the direct algorithm has many.
  const bool may_stage = spec.on_gpu() && !needs_gpu(spec.transport);
  if (spec.algorithm == "auto") return choose_algorithm(workload, one_host && !may_stage);
  const std::vector<std::string>& known = find_strategy(spec.strategy).algorithms;
  if (std::find(known.begin(), known.end(), spec.algorithm) != known.end()) return spec.algorithm;
  throw UsageError(fmt::format("{} has no algorithm '{}'; use auto, {}", spec.strategy,
                               spec.algorithm, fmt::join(known, ", ")));
}

// Returns the fewest words that an operation moves for any shard, and the fewest words or blocks
// that a shard can divide among streams.
std::pair<std::uint64_t, std::uint64_t> smallest_shard(const Workload& workload) {
  std::uint64_t words =
      workload.serves_dense() || workload.words == 0 ? UINT64_MAX : workload.words;
  std::uint64_t pieces = words;
  for (std::uint32_t server = 0; server < workload.servers; ++server) {
    std::uint64_t most = 0;
    for (const Shard& shard : workload.stripes_on(server, 0))
      most = std::max(most, shard.scatter ? shard.scatter.touched() : shard.words);
    words = std::min(words, workload.bytes_with(server) / kWordBytes);
    pieces = std::min(pieces, most);
  }
  return {words, pieces};
}

std::uint64_t auto_streams(const CaseSpec& spec, std::uint64_t words, std::uint32_t usual,
                           PortStreams ports) {
  // Smaller shards nearly fit the cache or come many at a time, and gain little from more threads.
  constexpr std::uint64_t kWordsForAThread = 2'000'000;
  // A further NIC pays for itself much sooner, even without a thread of its own.
  constexpr std::uint64_t kWordsForANic = 250'000;
  if (spec.chunk == kWholeShard) return 1;
  // More threads cannot help a GPU's add, nor a role that has been given one CPU.
  const bool one_cpu = spec.server_cpus.size() == 1 || spec.worker_cpus.size() == 1;
  const std::uint64_t threads = one_cpu ? 1 : std::max(spec.on_gpu() ? 1 : usual, ports.to_fill);
  const std::uint64_t streams =
      std::max({std::uint64_t{1}, std::min(words / kWordsForAThread, threads),
                std::min<std::uint64_t>(words / kWordsForANic, ports.nics)});
  // The NIC with the most streams would hold the others up.
  return streams > ports.nics ? streams - streams % ports.nics : streams;
}

std::uint32_t streams_for(const CaseSpec& spec, const Workload& workload, PortStreams ports) {
  const transport::Description description = transport::find_transport(spec.transport).describe();
  const transport::Options options(description.options, spec.options);
  const std::string key = transport::streams_key(spec.transport);
  if (!options.values().contains(key)) return 1;
  const auto [words, pieces] = smallest_shard(workload);
  const std::uint64_t streams = options.number(key).value_or(
      std::min(auto_streams(spec, words, description.auto_streams, ports), pieces));
  if (streams > pieces) {
    const char* dense = spec.dtype == kernels::DType::BFloat16 ? "pairs of elements" : "elements";
    throw UsageError(fmt::format("{} is {}, and a shard has only {} {}; lower it", key, streams,
                                 pieces, workload.sparse.empty() ? dense : "blocks to move"));
  }
  return static_cast<std::uint32_t>(streams);
}

// An open loop must not wait for earlier operations, and background traffic must not pause for an
// acknowledgement. Each operation in flight needs a copy of the vector.
std::uint32_t usual_in_flight(const CaseSpec& spec, const Workload& workload) {
  constexpr double kSecondsInFlight = 0.25;
  constexpr double kMostBytesInFlight = 64e6;
  constexpr double kMostInFlight = 1024;
  if (!can_pipeline(workload)) return 1;
  if (!workload.pacing) return workload.is_endless() ? 2 : 1;
  return static_cast<std::uint32_t>(
      std::max(2.0, std::min({kSecondsInFlight * workload.pacing->operations_per_s, kMostInFlight,
                              kMostBytesInFlight / static_cast<double>(spec.bytes)})));
}

std::uint32_t in_flight_for(const CaseSpec& spec, const Workload& workload) {
  constexpr std::uint64_t kMostBytesInFlight = 1 << 30;  // No network holds more.
  if (spec.in_flight == 1 && !spec.in_flight_given) return usual_in_flight(spec, workload);
  return std::min<std::uint64_t>(spec.in_flight,
                                 std::max<std::uint64_t>(2, kMostBytesInFlight / spec.bytes));
}

// The requests differ in size, so a launch runs a known number of them, however long they take.
// With --rate, only their sizes are used.
void follow_requests(const CaseSpec& spec, Workload& workload) {
  constexpr double kShortestSeconds = 1e-3;
  const std::vector<double> times = spec.job->schedule->request_times();
  const auto count = static_cast<double>(times.size());
  const double period = std::max(times.back(), kShortestSeconds) * count / std::max(count - 1, 1.0);
  Pacing& pacing = workload.pacing.emplace(
      workload.pacing.value_or(Pacing{.operations_per_s = count / period, .times = times}));
  if (spec.seconds >= kEndlessSeconds) {
    workload.seconds = spec.seconds;
    workload.iters = kEndlessIters;
    return;
  }
  if (spec.is_timed()) {
    const auto due =
        std::ranges::lower_bound(times, std::fmod(spec.seconds, period)) - times.begin();
    workload.iters =
        std::max(1LL, std::llround(spec.rate ? spec.seconds * pacing.operations_per_s
                                             : std::floor(spec.seconds / period) * count +
                                                   static_cast<double>(due)));
  }
  if (auto& replay = workload.replay)
    replay->sent_bytes = sent_bytes_by_rank(*replay->schedule, replay->reduction, workload.iters);
}

void set_length(const CaseSpec& spec, Workload& workload) {
  if (spec.rate) {
    // A job's rate counts what its busiest rank sends.
    const double bits =
        8.0 * static_cast<double>(workload.replay ? std::ranges::max(workload.replay->sent_bytes)
                                                  : workload.bytes());
    workload.pacing = {spec.rate->per_second / (spec.rate->in_bits ? bits : 1), spec.arrivals};
  }
  if (spec.has_requests) return follow_requests(spec, workload);
  if (!spec.is_timed()) return;
  workload.seconds = spec.seconds;
  workload.iters = kEndlessIters;
  if (!workload.pacing || workload.is_endless()) return;
  // An open loop runs every operation that is due, even one that a stall delays past the end. The
  // clock only ends a loop that has fallen far behind.
  workload.iters = std::max(1LL, std::llround(spec.seconds * workload.pacing->operations_per_s));
  workload.seconds =
      1.1 * static_cast<double>(workload.iters) / workload.pacing->operations_per_s + 0.5;
}

}  // namespace

bool can_pipeline(const Workload& workload) {
  return find_strategy(workload.strategy).overlaps && !workload.sync && workload.sparse.empty();
}

std::uint64_t auto_chunk_for(const CaseSpec& spec) {
  const std::uint64_t on_gpu = transport::find_traits(spec.transport).auto_chunk_on_gpu;
  return spec.on_gpu() && on_gpu > 0
             ? on_gpu
             : transport::find_transport(spec.transport).describe().auto_chunk;
}

void adapt(Workload& workload, const CaseSpec& spec, Surroundings surroundings) {
  workload.streams = 1;
  workload.algorithm = algorithm_for(spec, workload, surroundings.one_host);
  make_pattern(workload);  // This throws for a workload that it cannot run.
  workload.streams = streams_for(spec, workload, surroundings.ports);
}

Job make_job(const CaseSpec& spec, Surroundings surroundings) {
  if (spec.straggler && spec.straggler->worker >= spec.workers) {
    throw UsageError(fmt::format("--straggler names worker:{}, and workers are numbered from 0; {}",
                                 spec.straggler->worker,
                                 spec.job ? "name one of the job's ranks" : "raise --workers"));
  }
  Workload workload{.strategy = spec.strategy,
                    .op = spec.op,
                    .dtype = spec.dtype,
                    .workers = spec.workers,
                    .chunk_words = spec.chunk.value_or(auto_chunk_for(spec)) / kWordBytes,
                    .iters = spec.iters,
                    .batch = spec.batch.value_or(0),
                    .sync = spec.sync,
                    .straggler = spec.straggler,
                    .verification = spec.verification,
                    .group_size = spec.group_size.value_or(0),
                    .group_stride = spec.group_stride};
  lay_out_tensors(spec, workload);
  set_length(spec, workload);
  workload.in_flight = in_flight_for(spec, workload);
  const transport::Traits& traits = transport::find_traits(spec.transport);
  // A link that is not cooperative is flushed after each send, which may block until the peer
  // receives.
  if (traits.cooperative && !spec.on_gpu())
    workload.duplex_bytes = std::min(traits.duplex_bytes, workload.words * kWordBytes);
  adapt(workload, spec, surroundings);
  return {.workload = workload,
          .transport = spec.transport,
          .options = spec.options,
          .pin = spec.pin,
          .server_cpus = spec.server_cpus,
          .worker_cpus = spec.worker_cpus,
          .wait = spec.wait,
          .threads = spec.threads,
          .cooperative = traits.cooperative,
          .on_gpu = spec.on_gpu(),
          .gpus = spec.gpus};
}

}  // namespace psbench::bench
