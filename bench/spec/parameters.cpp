#include "psbench/bench/spec/parameters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/traffic_matrix.h"
#include "psbench/bench/spec/value_types.h"
#include "psbench/bench/traces/requests.h"

namespace psbench::bench {
namespace {

using namespace help_group;

constexpr std::uint32_t kMaxInFlight = 65'536;
constexpr std::uint32_t kMaxMicroBatches = 65'536;
constexpr std::uint32_t kMaxBatch = 1024;
constexpr std::uint32_t kMaxThreads = 65'536;

// The help gains the choices and the default.
template <class Value>
Parameter row(const char* name, Value CaseSpec::* member, const ValueType<Value>& type,
              const char* group, const char* help, Scope scope = {}) {
  Parameter made{
      .name = name,
      .group = group,
      .help = help,
      .placeholder = type.placeholder,
      .choices = type.choices,
      .has_commas = type.has_commas,
      .range_unit = type.range_unit,
      .expand_range = type.expand_range,
      .scope = scope,
      .parse = [=](CaseSpec& spec, const std::string& text) { spec.*member = type.parse(text); },
      .value = [=](const CaseSpec& spec) { return type.record(spec.*member); },
      .reset = [=](CaseSpec& spec) { spec.*member = CaseSpec().*member; }};
  if (!type.choices.empty()) made.help += fmt::format(": {}", fmt::join(type.choices, ", "));
  if (const std::string usual = made.text({}); !usual.empty() && !type.placeholder.empty())
    made.help += fmt::format(" ({})", usual);
  return made;
}

Parameter alias(const char* name, Parameter spelling) {
  spelling.alias_of = name;
  spelling.help.resize(spelling.help.rfind(" ("));  // The default is in the other's unit.
  return spelling;
}

Parameter for_the_report(Parameter parameter) {
  parameter.only_for_the_report = true;
  return parameter;
}

template <ScheduleSource... Sources>
bool has_source(const CaseSpec& spec) {
  return ((spec.schedule_source() == Sources) || ...);
}

constexpr Scope kWithServers{[](const CaseSpec& spec) { return spec.has_servers(); },
                             "has no effect on a collective, which has no servers; drop it"};
constexpr Scope kWithoutServers{
    [](const CaseSpec& spec) { return !spec.has_servers() && !spec.has_schedule(); },
    "has no effect with servers, nor on a job's own groups; choose a collective with --strategy"};
constexpr Scope kWithMatrix{
    [](const CaseSpec& spec) { return find_strategy(spec.strategy).needs_matrix(); },
    "describes an all-to-all, and has no effect on other traffic; drop --strategy"};
constexpr Scope kWithoutOwnSizes{
    [](const CaseSpec& spec) {
      return !kWithMatrix.contains(spec) && !has_source<ScheduleSource::File>(spec);
    },
    "has no effect with --matrix or --replay, which give the sizes; drop one"};
constexpr Scope kWithModel{
    [](const CaseSpec& spec) { return !spec.model.empty() && !spec.has_schedule(); },
    "has no effect on a flat vector, nor on a job's schedule; add --model, or drop it"};
constexpr Scope kWithShardedModel{
    [](const CaseSpec& spec) { return !spec.model.empty() && spec.has_servers(); },
    "has no effect on a flat vector, nor without servers; add --model, and drop the collective"};
constexpr Scope kWithCollective{[](const CaseSpec& spec) { return spec.has_collective(); },
                                "has no effect without a collective; drop it"};
constexpr Scope kWithFlatShards{
    [](const CaseSpec& spec) { return spec.model.empty() && spec.has_servers(); },
    "has no effect on a collective, which takes every tensor as dense, nor on a model, whose file "
    "marks its sparse tensors; drop it"};
constexpr Scope kWithBlocks{[](const CaseSpec& spec) { return spec.block_bytes > 0; },
                            "has no effect on a contiguous vector; add --block"};
constexpr Scope kWithRate{[](const CaseSpec& spec) { return spec.rate.has_value(); },
                          "has no effect on a closed loop; add --rate"};
constexpr Scope kOnGpu{[](const CaseSpec& spec) { return spec.on_gpu(); },
                       "has no effect on host memory; add --memory cuda"};
constexpr Scope kWithSchedule{
    [](const CaseSpec& spec) { return spec.has_schedule(); },
    "is for a real job's traffic; add --replay, or --strategy train, moe or kv"};
constexpr Scope kWithoutSchedule{
    [](const CaseSpec& spec) { return !spec.has_schedule(); },
    "has no effect on a job's schedule; drop it, and shrink the job with --scale"};
constexpr Scope kWithReplay{has_source<ScheduleSource::File>,
                            "gives the whole pattern of traffic; drop --strategy"};
constexpr Scope kWithoutReplay{[](const CaseSpec& spec) { return !kWithReplay.contains(spec); },
                               "has no effect with --replay, which gives the sizes; drop it"};
constexpr Scope kWithGeneratedJob{
    has_source<ScheduleSource::Training, ScheduleSource::Experts, ScheduleSource::KvCache>,
    "shapes a job that is worked out from a model; add --strategy train, moe or kv"};
constexpr Scope kWithOneLength{
    [](const CaseSpec& spec) { return kWithGeneratedJob.contains(spec) && spec.requests.empty(); },
    "is for --strategy train, moe or kv, and --requests has lengths of its own; drop it"};
constexpr Scope kWithTraining{has_source<ScheduleSource::Training>,
                              "is for a training step; add --strategy train"};
constexpr Scope kWithExperts{has_source<ScheduleSource::Training, ScheduleSource::Experts>,
                             "routes tokens to experts; add --strategy moe or train"};
constexpr Scope kWithKvCache{has_source<ScheduleSource::KvCache>,
                             "drives the transfers of a KV cache; add --strategy kv"};

}  // namespace

const std::vector<Parameter>& parameters() {
  using kernels::DType;
  using transport::MemoryKind;
  static const std::vector<Parameter> all{
      row("transport", &CaseSpec::transport, transport_name(), kDataPath,
          "A transport that `psbench info` lists, or all"),
      row("strategy", &CaseSpec::strategy, strategy_name(), kWorkload, "The pattern of traffic"),
      row("ps", &CaseSpec::servers, count(kMaxTasksPerRole), kWorkload,
          "Server processes, one shard each; a collective has none"),
      row("workers", &CaseSpec::workers, count(kMaxTasksPerRole), kWorkload,
          "Worker processes; a collective has 2 ranks by default, or one for each host"),
      row("model", &CaseSpec::model, model_name(), kTraining,
          "Tensors in place of the vector: resnet50, vgg16, bert-base, llama3-8b, lm1b, a CSV "
          "file, a safetensors checkpoint or a config.json",
          kWithoutOwnSizes),
      row("data-mb", &CaseSpec::bytes, vector_megabytes(), kWorkload,
          "The size in 10^6 bytes, in place of --size; both also scale a model or a matrix",
          kWithoutSchedule),
      alias("data-mb", row("size", &CaseSpec::bytes, vector_bytes(), kWorkload,
                           "Size of the vector: 8, 64k, 1M or 1.5GB; k, M and G are powers of 1024",
                           kWithoutSchedule)),
      row("iters", &CaseSpec::iters, count(kMaxIters), kDataPath,
          "Timed operations on each link; the default is raised until a repetition lasts 0.1 s"),
      row("chunk", &CaseSpec::chunk, chunk_bytes(), kDataPath,
          "Bytes in one message: a size, whole or auto"),
      row("op", &CaseSpec::op, choice<Op>({{"add", Op::Add}, {"assign", Op::Assign}}), kWorkload,
          "Whether the receiver adds or overwrites"),
      row("dtype", &CaseSpec::dtype,
          choice<DType>({{"int32", DType::Int32},
                         {"float32", DType::Float32},
                         {"bfloat16", DType::BFloat16}}),
          kDataPath, "The element type; train, moe and kv default to bfloat16", kWithoutReplay),
      row("pin", &CaseSpec::pin,
          choice<PinPolicy>({{"auto", PinPolicy::Auto},
                             {"none", PinPolicy::None},
                             {"compact", PinPolicy::Compact},
                             {"spread", PinPolicy::Spread}}),
          kCpus, "How threads are bound to CPUs"),
      row("ps-cpus", &CaseSpec::server_cpus, cpu_list(), kCpus,
          "CPUs for the servers' threads, such as 0-3,8", kWithServers),
      row("worker-cpus", &CaseSpec::worker_cpus, cpu_list(), kCpus,
          "CPUs for the workers' threads"),
      row("memory", &CaseSpec::memory,
          choice<MemoryKind>({{"host", MemoryKind::Host}, {"cuda", MemoryKind::Cuda}}), kDataPath,
          "Where tensors live, if the transport leaves a choice"),
      row("gpus", &CaseSpec::gpus, gpu_list(), kDataPath,
          "GPUs that the tasks take in turn, by number or UUID (all)", kOnGpu),
      row("wait", &CaseSpec::wait,
          choice<WaitPolicy>({{"auto", WaitPolicy::Auto},
                              {"spin", WaitPolicy::Spin},
                              {"block", WaitPolicy::Block}}),
          kCpus, "How threads wait; auto spins if each has a core"),
      row("placement", &CaseSpec::placement,
          choice<PlacementPolicy>({{"single", PlacementPolicy::Single},
                                   {"round-robin", PlacementPolicy::RoundRobin},
                                   {"balanced", PlacementPolicy::Balanced},
                                   {"partitioned", PlacementPolicy::Partitioned}}),
          kTraining, "How a model's tensors are placed on the servers", kWithShardedModel),
      row("fuse", &CaseSpec::fuse_bytes, bytes_or_off(), kTraining,
          "Send a model's small tensors in buckets of up to this size", kWithModel),
      row("sync", &CaseSpec::sync, on_or_off(), kTraining,
          "End each step when every worker's push is in; a sweep takes --sync=off,on",
          kWithoutSchedule),
      row("straggler", &CaseSpec::straggler, worker_delay(), kTraining,
          "Delay a worker before each step, such as worker:1=50ms"),
      row("in-flight", &CaseSpec::in_flight, count(kMaxInFlight), kWorkload,
          "Operations in flight on a link, for push, pull and sendrecv without --sync"),
      row("threads", &CaseSpec::threads, count_or_auto(kMaxThreads), kCpus,
          "The most threads that a task runs its links on; auto is its share of the cores"),
      row("colocate", &CaseSpec::colocate, on_or_off(), kWorkload,
          "Put servers and workers on the same hosts; by default one of each on every host",
          kWithServers),
      row("algorithm", &CaseSpec::algorithm, algorithm_name(), kWorkload,
          "Which algorithm the collective uses", kWithCollective),
      row("matrix", &CaseSpec::matrix, matrix_file(), kWorkload,
          "An uneven all-to-all: a square table of the bytes from each row's rank to each column's",
          kWithMatrix),
      row("group-size", &CaseSpec::group_size, count_or_auto(kMaxTasksPerRole), kWorkload,
          "Run the collective in groups of this many ranks at once", kWithoutServers),
      row("group-stride", &CaseSpec::group_stride, count(kMaxTasksPerRole), kWorkload,
          "The distance between a group's ranks; set it to the ranks per host for one group per "
          "rail",
          kWithoutServers),
      row("block", &CaseSpec::block_bytes, bytes_or_off(), kTraining,
          "Move the vector as scattered blocks of this size, such as rows or pages",
          kWithFlatShards),
      row("touch", &CaseSpec::touch_percent, percentage(), kTraining,
          "The share of the blocks that each operation moves", kWithBlocks),
      row("batch", &CaseSpec::batch, count_or_auto(kMaxBatch), kDataPath,
          "The most chunks or blocks in one system call or doorbell; auto batches only scattered "
          "blocks"),
      row("verify", &CaseSpec::verification,
          choice<Verification>({{results::verification::kAll, Verification::All},
                                {results::verification::kLast, Verification::Last}}),
          kWorkload, "Which timed rounds are checked in every byte"),
      row("rate", &CaseSpec::rate, offered_rate(), kLoad,
          "Each worker starts operations on a schedule: so many a second, as 20k, or so much "
          "data, as 10Gbit"),
      row("arrivals", &CaseSpec::arrivals,
          choice<Arrivals>({{"poisson", Arrivals::Poisson}, {"even", Arrivals::Even}}), kLoad,
          "How those operations are spaced", kWithRate),
      row("background", &CaseSpec::background_flags, other_case(), kLoad,
          "Run another case on the same hosts meanwhile, such as '--strategy alltoall'"),
      row("replay",  // This is the flag, not the strategy.
          &CaseSpec::replay, file_name("PATH"), kJobs,
          "Replay a schedule file, a PyTorch trace, or a folder with a trace for each rank",
          kWithReplay),
      row("parallelism", &CaseSpec::parallelism, spelled<Parallelism>("DEGREES"), kJobs,
          "How the job divides the --model, by tp, pp, dp, fsdp and ep, such as tp8-pp4-dp8",
          kWithGeneratedJob),
      row("tokens", &CaseSpec::tokens, count_or_auto(kMostTokens), kJobs,
          "Tokens in a micro-batch, on a rank for moe, or in a request for kv; auto is 4096",
          kWithOneLength),
      row("micro-batches", &CaseSpec::micro_batches, count_or_auto(kMaxMicroBatches), kJobs,
          "Micro-batches in a training step; auto is one for each pipeline stage", kWithTraining),
      row("skew", &CaseSpec::skew, spelled<Skew>("ROUTING"), kJobs,
          "How tokens choose experts: uniform, zipf:EXPONENT, or hot:WEIGHT, which favours the "
          "experts on each group's first rank",
          kWithExperts),
      row("requests", &CaseSpec::requests, file_name("FILE"), kLoad,
          "For kv: a Mooncake trace, which gives each request's time and length", kWithKvCache),
      row("scale", &CaseSpec::scale, fraction(), kJobs,
          "Shrink every message of the job to this fraction, such as 0.01 or 1/64", kWithSchedule),
      row("job-ranks-per-host", &CaseSpec::job_ranks_per_host, count(kMaxTasksPerRole), kJobs,
          "Ranks that shared a host in the real job; their traffic is listed but not sent",
          kWithSchedule),
      for_the_report(row("link-rate", &CaseSpec::link_mb_per_s, bandwidth(), kJobs,
                         "The rate of each rank's link, from which a dry run gives the least time",
                         kWithSchedule)),
      for_the_report(row(
          "step-time", &CaseSpec::step_seconds, time_or_none(), kJobs,
          "The real job's step time, such as 2.5s, of which the report gives communication's share",
          kWithSchedule)),
  };
  return all;
}

void Parameter::set(CaseSpec& spec, const std::string& text) const {
  try {
    parse(spec, text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--{} cannot be '{}': {}", name, text, error.what()));
  }
}

std::string Parameter::text(const CaseSpec& spec) const {
  return std::visit([](const auto& scalar) { return fmt::format("{}", scalar); }, value(spec));
}

std::string Parameter::key() const { return boost::replace_all_copy(name, "-", "_"); }

const Parameter& parameter_named(const std::string& name) {
  for (const Parameter& parameter : parameters()) {
    if (parameter.name == name) return parameter;
  }
  throw UsageError(fmt::format("unknown parameter '{}'", name));
}

results::Params params_of(const CaseSpec& spec) {
  results::Params params;
  for (const Parameter& parameter : parameters()) {
    if (parameter.alias_of.empty()) params.set(parameter.key(), parameter.value(spec));
  }
  // 0 stands for a value that psbench chooses.
  if (spec.sizes_itself()) params.set("data_mb", 0.0);
  if ((spec.sizes_itself() || spec.rate) && !spec.in_flight_given)
    params.set("in_flight", std::uint64_t{0});
  params.options = spec.options;
  return params;
}

void name_case(results::Case& named, const results::Params& params, bool verification_varies) {
  static const results::Params usual = params_of({});
  results::Params defaults = usual;
  // For these cases psbench chooses the operations in flight, so a given 1 is part of the name.
  if (named.auto_size || params.text("rate") != usual.text("rate"))
    defaults.set("in_flight", std::uint64_t{0});
  named.name = fmt::format("{}/{}/ps={}/workers={}/{}", params.transport(), params.strategy(),
                           params.ps(), params.workers(),
                           named.auto_size ? "auto" : fmt::format("{}MB", params.data_mb()));
  for (const Parameter& parameter : parameters()) {
    if (parameter.only_for_the_report) defaults.set(parameter.key(), params.text(parameter.key()));
  }
  std::vector<std::string>& keys = named.named_params.emplace();
  std::string suffix;
  for (const auto& [key, value] : params.differences_from(defaults)) {
    // The traffic is the same either way, and so the case can be compared with earlier ones.
    if (key == "verify" && !verification_varies) continue;
    (key == "verify" ? suffix : named.name) += fmt::format("/{}={}", key, value);
    keys.push_back(key);
  }
  for (const auto& [key, value] : params.options) named.name += fmt::format("/{}={}", key, value);
  named.name += suffix;
}

results::Case case_of(const CaseSpec& spec) {
  results::Case made{.params = params_of(spec),
                     .reason = "not run",
                     .verification = parameter_named("verify").text(spec),
                     .pattern = find_strategy(spec.strategy).traits};
  if (!spec.matrix.empty()) made.matrix_checksum = find_matrix(spec.matrix).checksum();
  if (spec.sizes_itself()) made.auto_size = true;
  name_case(made, made.params, spec.verification_varies);
  return made;
}

std::vector<std::string> flags_for(const CaseSpec& spec, const std::set<std::string>& given_keys) {
  // What the other parameters imply needs no flag.
  CaseSpec implied;
  if (!spec.model.empty() || !spec.matrix.empty()) implied.bytes = spec.bytes;
  std::vector<std::string> flags;
  for (const Parameter& parameter : parameters()) {
    if (!parameter.alias_of.empty()) continue;
    const std::string text = parameter.text(spec);
    const bool given = parameter.name == "iters"
                           ? spec.iters_fixed
                           : given_keys.contains(parameter.name) && !text.empty();
    if (!parameter.applies_to(spec) || (parameter.name == "ps" && !spec.has_servers())) continue;
    if (given || text != parameter.text(implied))
      flags.push_back(fmt::format("--{}={}", parameter.name, text));
  }
  for (const auto& [key, value] : spec.options)
    flags.push_back(fmt::format("--set={}={}", key, value));
  return flags;
}

bool needs_gpu(const std::string& transport) {
  try {
    return transport::find_transport(transport).describe().memory == transport::MemorySupport::Gpu;
  } catch (const transport::Unavailable&) {
    return false;
  }
}

}  // namespace psbench::bench
