#include "psbench/bench/suite/parameters.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>

#include "psbench/bench/affinity/topology.h"
#include "psbench/bench/error.h"
#include "psbench/bench/model/model.h"
#include "psbench/kernels/pattern.h"
#include "psbench/results/report/text.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

using results::Params;
using Text = const std::string&;

constexpr double kMaxDataMb = 1e7;

std::string one_of(const std::vector<std::string>& names, Text value) {
  std::string lower = transport::lower_case(value);
  if (std::find(names.begin(), names.end(), lower) != names.end()) return lower;
  throw UsageError(fmt::format("use {}", fmt::join(names, ", ")));
}

std::uint32_t count_up_to(std::uint64_t most, Text value) {
  const auto count = transport::parse_count(value);
  if (count && *count >= 1 && *count <= most) return static_cast<std::uint32_t>(*count);
  throw UsageError(fmt::format("use a whole number from 1 to {}", most));
}

// Rounded to whole elements, so that the result file holds the size that was really used.
double megabytes(Text value) {
  double number = 0;
  const char* end = value.data() + value.size();
  if (std::from_chars(value.data(), end, number).ptr != end) {
    number = static_cast<double>(transport::parse_bytes(value).value_or(0)) / results::kBytesPerMb;
  }
  const double elements = std::round(number * results::kBytesPerMb / kernels::kElementBytes);
  if (elements >= 1 && number <= kMaxDataMb)
    return elements * kernels::kElementBytes / results::kBytesPerMb;
  throw UsageError(
      fmt::format("use megabytes from 0.000004 to {:.0f}, or a size such as 4KiB", kMaxDataMb));
}

std::string chunk_size(Text value) {
  std::string lower = transport::lower_case(value);
  if (lower == "auto" || lower == "whole") return lower;
  const std::uint64_t bytes = transport::parse_bytes(value).value_or(0);
  if (bytes > 0 && bytes % kernels::kElementBytes == 0) return transport::format_bytes(bytes);
  throw UsageError("use auto, whole, or a multiple of 4 bytes such as 256KiB or 1MB");
}

std::string cpu_list(Text value) {
  if (const auto cpus = parse_cpu_list(value)) return results::format_list(*cpus);
  throw UsageError("use a list of CPUs such as 0-3,8");
}

std::string gpu_list(Text value) {
  for (const std::string& gpu : results::split_trimmed(value, ',')) {
    if (!transport::parse_count(gpu) && !gpu.starts_with("GPU-"))
      throw UsageError("use a list such as 0,1 or GPU-1a2b");
  }
  return fmt::format("{}", fmt::join(results::split_trimmed(value, ','), ","));
}

// The model also sets the size, which --data-mb may then change.
void set_model(Params& params, Text value) {
  const std::string lower = transport::lower_case(value);
  params.model = built_in_models().contains(lower) ? lower : value;
  params.data_mb =
      static_cast<double>(total_elements(find_model(params.model)) * kernels::kElementBytes) /
      results::kBytesPerMb;
}

std::string fusion_size(Text value) {
  const auto bytes = transport::lower_case(value) == "off" ? 0 : transport::parse_bytes(value);
  if (!bytes) throw UsageError("use off, or a size such as 4MiB");
  return *bytes == 0 ? "off" : transport::format_bytes(*bytes);
}

bool yes_or_no(Text value) {
  const std::string word = one_of({"on", "off", "true", "false", "yes", "no", "1", "0"}, value);
  return word == "on" || word == "true" || word == "yes" || word == "1";
}

std::string straggler(Text value) {
  if (transport::lower_case(value) == "none") return "";
  const auto parsed = parse_task_and_time(value, '=');
  if (!parsed || parsed->first.role != Role::Worker || parsed->second < 1e-6)
    throw UsageError("use none, or a worker and a delay such as worker:1=50ms");
  return fmt::format("{}={:.9g}ms", parsed->first.name(), 1000 * parsed->second);
}

}  // namespace

std::optional<double> parse_seconds(const std::string& text) {
  constexpr double kOneYear = 365 * 24 * 3600;
  const std::map<std::string, double> units{{"", 1},  {"us", 1e-6}, {"ms", 1e-3},
                                            {"s", 1}, {"m", 60},    {"h", 3600}};
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  const auto unit = units.find(transport::lower_case(boost::trim_copy(std::string(rest, end))));
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  number *= unit->second;
  return number >= 0 && number <= kOneYear ? std::optional(number) : std::nullopt;
}

std::optional<std::pair<TaskId, double>> parse_task_and_time(const std::string& text,
                                                             char between) {
  const auto halves = results::split_trimmed(transport::lower_case(text), between);
  const auto task = results::split_trimmed(halves.front(), ':');
  const auto index = transport::parse_count(task.back());
  const auto seconds = parse_seconds(halves.back());
  if (halves.size() != 2 || task.size() != 2 || (task[0] != "ps" && task[0] != "worker") ||
      !index || *index >= kMaxTasksPerRole || !seconds) {
    return std::nullopt;
  }
  return {{{task[0] == "ps" ? Role::Server : Role::Worker, static_cast<std::uint32_t>(*index)},
           *seconds}};
}

void Parameter::set(Params& params, const std::string& value) const {
  try {
    parse(params, value);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("--{} cannot be '{}': {}", name, value, error.what()));
  }
}

const std::vector<Parameter>& parameters() {
  static const std::vector<Parameter> all{
      {"transport", "NAME", "tcp (default), another from `psbench info`, or all",
       [](Params& p, Text v) { p.transport = one_of(transport::transport_names(), v); }},
      {"strategy", "NAME", "push (default), pull or both",
       [](Params& p, Text v) { p.strategy = one_of(kStrategyNames, v); }},
      {"ps", "N", "Server processes, one shard each (1)",
       [](Params& p, Text v) { p.ps = count_up_to(kMaxTasksPerRole, v); }},
      {"workers", "N", "Worker processes (1)",
       [](Params& p, Text v) { p.workers = count_up_to(kMaxTasksPerRole, v); }},
      {"model", "NAME|FILE",
       "Tensors in place of the vector: resnet50, vgg16, bert-base, a CSV or .safetensors",
       set_model},
      {"data-mb", "MB", "Size of the vector, in 10^6 bytes (128); it scales a model",
       [](Params& p, Text v) { p.data_mb = megabytes(v); }},
      {"iters", "N", "Timed operations on each shard (10)",
       [](Params& p, Text v) { p.iters = count_up_to(kMaxIters, v); }},
      {"chunk", "SIZE", "Bytes in one message: a size, whole or auto (default)",
       [](Params& p, Text v) { p.chunk = chunk_size(v); }},
      {"op", "NAME", "add (default), or assign for a plain overwrite",
       [](Params& p, Text v) { p.op = one_of(kOpNames, v); }},
      {"dtype", "NAME", "int32 (default) or float32",
       [](Params& p, Text v) { p.dtype = one_of(kDTypeNames, v); }},
      {"pin", "POLICY", "auto (default), none, compact or spread",
       [](Params& p, Text v) { p.pin = one_of(kPinNames, v); }},
      {"ps-cpus", "LIST", "CPUs for the servers' threads, such as 0-3,8",
       [](Params& p, Text v) { p.ps_cpus = cpu_list(v); }, true},
      {"worker-cpus", "LIST", "CPUs for the workers' threads",
       [](Params& p, Text v) { p.worker_cpus = cpu_list(v); }, true},
      {"memory", "KIND", "Where tensors live: host (default) or cuda, which cuda-ipc implies",
       [](Params& p, Text v) { p.memory = one_of({"host", "cuda"}, v); }},
      {"gpus", "LIST", "GPUs that the tasks take in turn, by number or UUID (all)",
       [](Params& p, Text v) { p.gpus = gpu_list(v); }, true},
      {"wait", "POLICY", "spin, block, or auto (default): spin if every thread has a core",
       [](Params& p, Text v) { p.wait = one_of(kWaitNames, v); }},
      {"placement", "POLICY", "Of a model: single, round-robin, balanced or partitioned (default)",
       [](Params& p, Text v) { p.placement = one_of(kPlacementNames, v); }},
      {"fuse", "SIZE", "Send a model's small tensors in batches of up to this size (off)",
       [](Params& p, Text v) { p.fuse = fusion_size(v); }},
      {"sync", "", "End each step when every worker's push is in; a sweep takes --sync=off,on",
       [](Params& p, Text v) { p.sync = yes_or_no(v); }},
      {"straggler", "TASK=TIME", "Delay a worker before each step, such as worker:1=50ms",
       [](Params& p, Text v) { p.straggler = straggler(v); }},
  };
  return all;
}

const Parameter& parameter_named(const std::string& name) {
  for (const Parameter& parameter : parameters()) {
    if (parameter.name == name) return parameter;
  }
  throw UsageError(fmt::format("unknown parameter '{}'", name));
}

bool needs_gpu(const std::string& transport) {
  try {
    return transport::find_transport(transport).describe().memory == transport::MemorySupport::Gpu;
  } catch (const transport::Unavailable&) {
    return false;
  }
}

}  // namespace psbench::bench
