#include <fmt/format.h>

#include <charconv>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/error.h"
#include "psbench/transport/options.h"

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
  const auto number = transport::parse_count(*value);
  if (number && *number >= least && *number <= most) return *number;
  throw UsageError(fmt::format("--{} cannot be '{}': use a whole number from {} to {}", flag,
                               *value, least, most));
}

double Arguments::seconds(const std::string& flag, double fallback, double least) const {
  constexpr double kOneYear = 365 * 24 * 3600;
  const auto value = text(flag);
  if (!value) return fallback;
  const std::map<std::string, double> units{
      {"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  double number = 0;
  const char* end = value->data() + value->size();
  const auto [rest, error] = std::from_chars(value->data(), end, number);
  const auto unit = units.find({rest, end});
  if (error == std::errc() && unit != units.end()) {
    number *= unit->second;
    if (number >= least && number <= kOneYear) return number;
  }
  throw UsageError(
      fmt::format("--{} cannot be '{}': use a time from {} s to a year, such as 30 or 5m", flag,
                  *value, least));
}

}  // namespace psbench::bench
