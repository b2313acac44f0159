#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <filesystem>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/cli/command.h"
#include "psbench/bench/spec/parameters.h"

namespace psbench::bench {

std::vector<std::string> Arguments::all(const std::string& flag) const {
  return has(flag) ? given.at(flag) : std::vector<std::string>{};
}

std::optional<std::string> Arguments::text(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return given.at(flag).back();
}

std::uint64_t Arguments::count(const std::string& flag, std::uint64_t fallback, std::uint64_t least,
                               std::uint64_t most) const {
  const auto value = text(flag);
  if (!value) return fallback;
  const auto number = parse_count(*value);
  if (number && *number >= least && *number <= most) return *number;
  throw UsageError(fmt::format("--{} cannot be '{}': use a whole number from {} to {}", flag,
                               *value, least, most));
}

double Arguments::seconds(const std::string& flag, double fallback, double least) const {
  const auto value = text(flag);
  if (!value) return fallback;
  if (const auto number = parse_seconds(*value); number && *number >= least) return *number;
  throw UsageError(
      fmt::format("--{} cannot be '{}': use a time from {} s to a year, such as 30 or 5m", flag,
                  *value, least));
}

std::optional<double> Arguments::latency(const std::string& flag) const {
  const auto value = text(flag);
  if (!value) return std::nullopt;
  if (const auto number = parse_seconds(*value); number > 0 && lower_case(*value).ends_with('s'))
    return number;
  throw UsageError(fmt::format("--{} cannot be '{}': use a time with its unit, such as 10us or 2ms",
                               flag, *value));
}

double Arguments::share(const std::string& flag, double fallback) const {
  const auto value = text(flag);
  if (!value) return fallback;
  double number = 0;
  const auto [rest, error] = std::from_chars(value->data(), value->data() + value->size(), number);
  const std::string unit = boost::trim_copy(std::string(rest));
  if (unit == "%") number /= 100;
  if (error == std::errc() && (unit.empty() || unit == "%") && number > 0 && number < 1)
    return number;
  throw UsageError(
      fmt::format("--{} cannot be '{}': use a percentage such as 3%, with its sign", flag, *value));
}

std::size_t Arguments::format(const std::vector<std::string>& names) const {
  const std::map<std::string, std::string> by_ending{
      {".csv", "csv"}, {".html", "html"}, {".json", "json"},      {".md", "markdown"},
      {".svg", "svg"}, {".xml", "junit"}, {".prom", "prometheus"}};
  const auto implied =
      by_ending.find(std::filesystem::path(lower_case(text("out").value_or(""))).extension());
  const std::string name = lower_case(
      text("format").value_or(implied != by_ending.end() ? implied->second : names.front()));
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return found - names.begin();
  throw UsageError(fmt::format("--format cannot be '{}': use {}", name, fmt::join(names, ", ")));
}

std::string Arguments::output_apart_from(const std::vector<std::string>& inputs,
                                         const std::string& flag) const {
  std::string output = text(flag).value_or("-");
  for (const std::string& input : inputs) {
    if (std::error_code absent; std::filesystem::equivalent(input, output, absent)) {
      throw UsageError(fmt::format(
          "--{} would overwrite {}, which is an input; choose another name", flag, input));
    }
  }
  return output;
}

}  // namespace psbench::bench
