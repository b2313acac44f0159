#include "psbench/bench/spec/value_types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <filesystem>
#include <map>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/patterns/collectives/algorithm.h"
#include "psbench/bench/spec/background_flags.h"
#include "psbench/bench/spec/traffic_matrix.h"

namespace psbench::bench {
namespace {

using kernels::kWordBytes;
using Text = const std::string&;

constexpr double kMaxDataMb = 1e7;

Scalar as_text(Text text) { return text; }

std::string squeezed(Text name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
  return letters;
}

// Other tools write all_reduce, AllReduce, ResNet-50 and torch.bfloat16, or have shorter names.
std::optional<std::size_t> find_name(const std::vector<std::string>& names, Text text) {
  static const std::map<std::string, std::string> usual_names{
      {"bf16", "bfloat16"}, {"fp32", "float32"}, {"f32", "float32"},
      {"float", "float32"}, {"i32", "int32"},    {"int", "int32"},
      {"sum", "add"},       {"gpu", "cuda"},     {"cpu", "host"}};
  const auto exact = std::find(names.begin(), names.end(), lower_case(text));
  if (exact != names.end()) return exact - names.begin();
  std::string wanted = squeezed(text);
  for (const std::string_view prefix : {"torch.", "recursive"}) {
    if (wanted.starts_with(prefix)) wanted.erase(0, prefix.size());
  }
  if (usual_names.contains(wanted)) wanted = usual_names.at(wanted);
  const auto found =
      std::find_if(names.begin(), names.end(), [&](Text name) { return squeezed(name) == wanted; });
  if (found == names.end() || text.starts_with('-')) return std::nullopt;
  return found - names.begin();
}

ValueType<std::uint64_t> vector_size(const char* placeholder, std::uint64_t bare_unit,
                                     const char* advice) {
  const auto parse = [=](Text text) {
    double bytes = 0;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, bytes).ptr == end) {
      bytes *= static_cast<double>(bare_unit);
    } else {
      bytes = static_cast<double>(parse_bytes(text).value_or(0));
    }
    if (!(bytes >= kernels::element_bytes(kernels::DType::BFloat16) &&
          bytes <= kMaxDataMb * kBytesPerMb))
      throw UsageError(advice);
    return static_cast<std::uint64_t>(bytes);
  };
  return {.placeholder = placeholder,
          .parse = parse,
          .record =
              [](std::uint64_t bytes) { return Scalar(static_cast<double>(bytes) / kBytesPerMb); },
          .range_unit = bare_unit};
}

OfferedRate parse_offered_rate(Text text) {
  constexpr double kFewestOperations = 0.5;
  constexpr double kMostOperations = 1e9;
  if (const auto mb_per_s = parse_rate(text)) return {*mb_per_s * 8 * kBytesPerMb, true};
  static const std::map<std::string, double> units{{"", 1}, {"k", 1e3}, {"K", 1e3}, {"M", 1e6}};
  double number = 0;
  const char* end = text.data() + text.size();
  std::string unit(std::from_chars(text.data(), end, number).ptr, end);
  if (unit.ends_with("/s")) unit.resize(unit.size() - 2);
  boost::trim(unit);
  number *= units.contains(unit) ? units.at(unit) : 0;
  if (number >= kFewestOperations && number <= kMostOperations) return {number};
  throw UsageError(
      "use operations a second from 0.5 up, such as 500 or 20k, or a bandwidth such as 10Gbit or "
      "100MB/s");
}

std::string offered_rate_text(const OfferedRate& rate) {
  if (!rate.in_bits) return fmt::format("{:.12g}", rate.per_second);
  for (const auto& [unit, prefix] : {std::pair(1e9, 'G'), {1e6, 'M'}}) {
    if (rate.per_second >= unit) return fmt::format("{:.12g}{}bit", rate.per_second / unit, prefix);
  }
  return fmt::format("{:.12g}kbit", rate.per_second / 1e3);
}

}  // namespace

std::size_t index_among(const std::vector<std::string>& names, Text text) {
  if (const auto found = find_name(names, text)) return *found;
  throw UsageError(fmt::format("use {}", fmt::join(names, ", ")));
}

std::uint64_t count_up_to(std::uint64_t most, Text text) {
  const auto number = parse_count(text);
  if (number && *number >= 1 && *number <= most) return *number;
  throw UsageError(fmt::format("use a whole number from 1 to {}", most));
}

ValueType<std::optional<std::uint32_t>> count_or_auto(std::uint32_t most) {
  return {"N",
          [most](Text text) -> std::optional<std::uint32_t> {
            if (lower_case(text) == "auto") return std::nullopt;
            return count_up_to(most, text);
          },
          [](const auto& number) { return as_text(number ? std::to_string(*number) : "auto"); }};
}

ValueType<bool> on_or_off() {
  return {"",
          [](Text text) {
            return index_among({"on", "off", "true", "false", "yes", "no", "1", "0"}, text) % 2 ==
                   0;
          },
          [](bool on) { return Scalar(on); }};
}

ValueType<std::string> transport_name() {
  return {"NAME",
          [](Text text) {
            const std::vector<std::string> names = transport::transport_names();
            if (transport::accepts_unknown_transports() && !text.empty() && !find_name(names, text))
              return lower_case(text);
            return names[index_among(names, text)];
          },
          as_text};
}

ValueType<std::string> strategy_name() {
  std::vector<std::pair<std::string, std::string>> names;
  for (const Strategy& strategy : strategies()) {
    if (strategy.offered) names.emplace_back(strategy.name, strategy.name);
  }
  return choice(names);
}

ValueType<std::string> algorithm_name() {
  std::vector<std::pair<std::string, std::string>> names{{"auto", "auto"}};
  for (const Algorithm* algorithm : algorithms())
    names.emplace_back(algorithm->name, algorithm->name);
  return choice(names);
}

ValueType<double> percentage() {
  return {"PERCENT",
          [](Text text) {
            if (const auto percent = parse_percent(text)) return *percent;
            throw UsageError("use a percentage above 0 and up to 100, such as 2 or 50%");
          },
          [](double percent) { return Scalar(percent); }};
}

ValueType<double> fraction() {
  const auto parse = [](Text text) {
    const std::vector<std::string> parts = split_trimmed(text, '/');
    const auto number = [](Text part) {
      double value = 0;
      const char* end = part.data() + part.size();
      return std::from_chars(part.data(), end, value).ptr == end ? value : 0;
    };
    const double value = text.ends_with('%') ? parse_percent(text).value_or(0) / 100
                                             : number(parts.front()) /
                                                   (parts.size() == 2 ? number(parts.back()) : 1);
    if (value >= 1e-12 && value <= 1 && parts.size() <= 2) return value;
    throw UsageError("use a fraction above 0 and up to 1, such as 0.01, 1/64 or 5%");
  };
  return {.placeholder = "FRACTION",
          .parse = parse,
          .record = [](double value) { return Scalar(value); },
          .range_unit = 0};
}

ValueType<double> bandwidth() {
  const auto parse = [](Text text) {
    if (const auto mb_per_s = parse_rate(text); mb_per_s > 0) return mb_per_s.value_or(0);
    throw UsageError("use a rate with its unit, such as 400Gbit or 25GB/s");
  };
  const auto record = [](double mb_per_s) {
    return as_text(offered_rate_text({mb_per_s * 8 * kBytesPerMb, true}));
  };
  return {.placeholder = "RATE", .parse = parse, .record = record, .range_unit = 0};
}

ValueType<std::optional<double>> time_or_none() {
  const auto parse = [](Text text) {
    const std::optional<double> seconds = parse_seconds(text);
    if (seconds > 0 || lower_case(text) == "none") return seconds;
    throw UsageError("use a time above zero, such as 850ms or 2.5s");
  };
  const auto record = [](const std::optional<double>& seconds) {
    return as_text(seconds ? fmt::format("{:.9g}s", *seconds) : "");
  };
  return {.placeholder = "TIME", .parse = parse, .record = record, .range_unit = 0};
}

ValueType<std::string> file_name(const char* placeholder) {
  return {.placeholder = placeholder,
          .parse = [](Text text) { return text; },
          .record = as_text,
          .range_unit = 0};
}

ValueType<std::string> model_name() {
  const auto parse = [](Text text) {
    std::vector<std::string> built_in;
    for (const auto& [name, model] : built_in_models()) built_in.push_back(name);
    const auto found = find_name(built_in, text);
    std::error_code absent;
    // A checkpoint's folder, such as Llama-3-8B, is often named like a built-in model.
    const bool is_built_in =
        found && (built_in[*found] == lower_case(text) || !std::filesystem::exists(text, absent));
    std::string name = is_built_in ? built_in[*found] : text;
    find_model(name);
    return name;
  };
  return {.placeholder = "NAME|FILE", .parse = parse, .record = as_text, .range_unit = 0};
}

ValueType<std::string> matrix_file() {
  const auto parse = [](Text text) {
    find_matrix(text);
    return text;
  };
  return {.placeholder = "FILE", .parse = parse, .record = as_text, .range_unit = 0};
}

ValueType<std::uint64_t> vector_megabytes() {
  return vector_size("MB", 1'000'000,
                     "use megabytes from 0.000004 to 10000000, or a size such as 4KiB");
}

ValueType<std::uint64_t> vector_bytes() {
  return vector_size("SIZE", 1, "use a size from 4 bytes to 10TB, such as 8, 64k or 1.5GB");
}

ValueType<std::optional<std::uint64_t>> chunk_bytes() {
  return {"SIZE",
          [](Text text) -> std::optional<std::uint64_t> {
            if (lower_case(text) == "auto") return std::nullopt;
            if (lower_case(text) == "whole") return kWholeShard;
            const std::uint64_t bytes = parse_bytes(text).value_or(0);
            if (bytes > 0 && bytes % kWordBytes == 0) return bytes;
            throw UsageError("use auto, whole, or a multiple of 4 bytes such as 256KiB or 1MB");
          },
          [](const auto& bytes) {
            if (!bytes) return as_text("auto");
            return as_text(*bytes == kWholeShard ? "whole" : format_bytes(*bytes));
          }};
}

ValueType<std::uint64_t> bytes_or_off() {
  return {"SIZE",
          [](Text text) {
            if (const auto bytes = lower_case(text) == "off" ? 0 : parse_bytes(text)) return *bytes;
            throw UsageError("use off, or a size such as 4MiB");
          },
          [](std::uint64_t bytes) { return as_text(bytes == 0 ? "off" : format_bytes(bytes)); }};
}

ValueType<std::vector<int>> cpu_list() {
  return {.placeholder = "LIST",
          .parse =
              [](Text text) {
                if (auto cpus = parse_cpu_list(text)) return *cpus;
                throw UsageError("use a list of CPUs such as 0-3,8");
              },
          .record = [](const auto& cpus) { return as_text(format_list(cpus)); },
          .has_commas = true};
}

ValueType<std::vector<std::string>> gpu_list() {
  return {
      .placeholder = "LIST",
      .parse =
          [](Text text) {
            std::vector<std::string> gpus = split_trimmed(text, ',');
            for (const std::string& gpu : gpus) {
              if (!parse_count(gpu) && !gpu.starts_with("GPU-"))
                throw UsageError("use a list such as 0,1 or GPU-1a2b");
            }
            return gpus;
          },
      .record = [](const auto& gpus) { return as_text(fmt::format("{}", fmt::join(gpus, ","))); },
      .has_commas = true};
}

ValueType<std::optional<Straggler>> worker_delay() {
  return {"TASK=TIME",
          [](Text text) -> std::optional<Straggler> {
            if (lower_case(text) == "none") return std::nullopt;
            const auto parsed = parse_task_and_time(text, '=');
            if (!parsed || parsed->first.role != Role::Worker || parsed->second < 1e-6)
              throw UsageError("use none, or a worker and a delay such as worker:1=50ms");
            return Straggler{parsed->first.index, parsed->second};
          },
          [](const auto& late) {
            return as_text(
                late ? fmt::format("worker:{}={:.9g}ms", late->worker, 1000 * late->seconds) : "");
          }};
}

ValueType<std::optional<OfferedRate>> offered_rate() {
  return {
      .placeholder = "RATE",
      .parse = [](Text text) -> std::optional<OfferedRate> {
        if (lower_case(text) == "none") return std::nullopt;
        return parse_offered_rate(text);
      },
      .record = [](const auto& rate) { return as_text(rate ? offered_rate_text(*rate) : ""); },
      .expand_range =
          [](Text first, Text last) {
            OfferedRate rate = parse_offered_rate(first);
            const OfferedRate most = parse_offered_rate(last);
            if (rate.in_bits != most.in_bits || rate.per_second > most.per_second)
              throw UsageError("a range doubles from small to large in one unit, as 1k..64k does");
            std::vector<std::string> values;
            for (; rate.per_second <= most.per_second; rate.per_second *= 2)
              values.push_back(offered_rate_text(rate));
            return values;
          }};
}

ValueType<std::string> other_case() {
  return {.placeholder = "'FLAGS'",
          .parse = [](Text text) { return lower_case(text) == "none" ? "" : tidy_flags(text); },
          .record = as_text,
          .has_commas = true,
          .range_unit = 0};
}

std::optional<std::pair<TaskId, double>> parse_task_and_time(const std::string& text,
                                                             char between) {
  const auto halves = split_trimmed(lower_case(text), between);
  const auto task = split_trimmed(halves.front(), ':');
  const auto index = parse_count(task.back());
  const auto seconds = parse_seconds(halves.back());
  if (halves.size() != 2 || task.size() != 2 || (task[0] != "ps" && task[0] != "worker") ||
      !index || *index >= kMaxTasksPerRole || !seconds) {
    return std::nullopt;
  }
  return {{{task[0] == "ps" ? Role::Server : Role::Worker, static_cast<std::uint32_t>(*index)},
           *seconds}};
}

}  // namespace psbench::bench
