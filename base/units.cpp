#include "psbench/base/units.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <map>
#include <regex>
#include <set>
#include <sstream>

#include "psbench/base/text.h"

namespace psbench {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t bytes;
};

constexpr std::array<Unit, 9> kUnits{{{"TiB", 1ULL << 40},
                                      {"TB", 1'000'000'000'000},
                                      {"GiB", 1 << 30},
                                      {"GB", 1'000'000'000},
                                      {"MiB", 1 << 20},
                                      {"MB", 1'000'000},
                                      {"KiB", 1 << 10},
                                      {"kB", 1'000},
                                      {"B", 1}}};

}  // namespace

std::optional<std::uint64_t> parse_count(std::string_view text) {
  std::uint64_t count = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, count);
  if (error != std::errc() || rest != end) return std::nullopt;
  return count;
}

std::optional<std::uint64_t> parse_bytes(std::string_view text, std::uint64_t bare_unit) {
  double number = 0;
  const char* end = text.data() + text.size();
  auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc()) return std::nullopt;
  while (rest != end && *rest == ' ') ++rest;

  std::uint64_t unit = bare_unit;
  if (rest != end) {
    std::string suffix = lower_case({rest, end});
    // A bare k, M or G is binary, as in nccl-tests, perftest and iperf3.
    if (suffix.size() == 1 && suffix != "b") suffix += "i";
    if (suffix.ends_with('i')) suffix += "b";
    const auto* known = std::find_if(kUnits.begin(), kUnits.end(),
                                     [&](const Unit& u) { return lower_case(u.name) == suffix; });
    if (known == kUnits.end()) return std::nullopt;
    unit = known->bytes;
  }
  const double bytes = number * static_cast<double>(unit);
  const bool whole = std::abs(bytes - std::round(bytes)) <= bytes * 1e-15;
  if (!(bytes >= 0 && bytes < 0x1p53 && whole)) return std::nullopt;
  return static_cast<std::uint64_t>(std::llround(bytes));
}

std::string format_bytes(std::uint64_t bytes) {
  std::string shortest = fmt::format("{}B", bytes);
  for (const Unit& unit : kUnits) {
    if (bytes % unit.bytes != 0) continue;
    const std::string spelling = fmt::format("{}{}", bytes / unit.bytes, unit.name);
    if (spelling.size() < shortest.size() + (unit.bytes == 1024 && bytes > 0 ? 1 : 0)) {
      shortest = spelling;
    }
  }
  return shortest;
}

std::optional<double> parse_seconds(const std::string& text) {
  constexpr double kOneYear = 365 * 24 * 3600;
  const std::map<std::string, double> units{{"", 1},      {"ns", 1e-9}, {"us", 1e-6},
                                            {"µs", 1e-6}, {"μs", 1e-6}, {"ms", 1e-3},
                                            {"s", 1},     {"m", 60},    {"h", 3600}};
  double number = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  const auto unit = units.find(lower_case(boost::trim_copy(std::string(rest, end))));
  if (error != std::errc() || unit == units.end()) return std::nullopt;
  number *= unit->second;
  return number >= 0 && number <= kOneYear ? std::optional(number) : std::nullopt;
}

std::optional<double> parse_rate(const std::string& text) {
  const std::regex form(R"(\s*(\d{1,12}(\.\d{1,12})?)\s*([kmgt])(bits?|b)(/s(ec)?|ps)?\s*)",
                        std::regex::icase);
  std::smatch parts;
  if (!std::regex_match(text, parts, form)) return std::nullopt;
  // All in lower case, "90gb" could be bits or bytes. "90gbps" is bits to everyone.
  const bool unclear = parts[4] == "b" && parts[3] == lower_case(parts.str(3)) && parts[5] != "ps";
  const auto prefix = std::string_view("kmgt").find(lower_case(parts.str(3)));
  const double mega = std::stod(parts[1]) * std::pow(1000, static_cast<double>(prefix) - 1);
  if (unclear || mega == 0) return std::nullopt;
  return parts[4] == "B" ? mega : mega / 8;
}

std::optional<double> parse_percent(std::string_view text) {
  double percent = 0;
  const char* end = text.data() + text.size();
  const std::string_view unit(std::from_chars(text.data(), end, percent).ptr, end);
  const bool valid = (unit.empty() || unit == "%" || unit == " %") && percent > 0 && percent <= 100;
  return valid ? std::optional(percent) : std::nullopt;
}

std::optional<std::vector<int>> parse_cpu_list(const std::string& text) {
  // hwloc's own parser takes "1-" for an endless list, and "010" for eight.
  constexpr std::uint64_t kMostCpus = 1 << 16;
  std::set<int> cpus;
  std::istringstream items(text + ",");
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t dash = item.find('-');
    const auto first = parse_count(item.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_count(item.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= kMostCpus) return std::nullopt;
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<int>(cpu));
  }
  return std::vector<int>(cpus.begin(), cpus.end());
}

std::string format_list(const std::vector<int>& ascending) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ascending.size(); first = ++last) {
    while (last + 1 < ascending.size() && ascending[last + 1] == ascending[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ascending[first])
                                 : fmt::format("{}-{}", ascending[first], ascending[last]));
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

}  // namespace psbench
