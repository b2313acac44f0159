#include "psbench/transport/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "psbench/transport/error.h"

namespace psbench::transport {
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

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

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
    const std::string suffix = lower_case({rest, end});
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

std::string OptionSpec::normalise(const std::string& value) const {
  if (kind == Kind::Text) return value;
  std::string lower = lower_case(value);
  if (kind == Kind::Choice) {
    if (std::find(choices.begin(), choices.end(), lower) != choices.end()) return lower;
    throw BadOption(fmt::format("{} cannot be '{}': use {}", key, value, fmt::join(choices, ", ")));
  }
  if (lower == "auto" && fallback == "auto") return lower;
  const auto spell = [&](std::uint64_t number) {
    return kind == Kind::Bytes ? format_bytes(number) : std::to_string(number);
  };
  const auto number = kind == Kind::Bytes ? parse_bytes(value) : parse_count(value);
  if (number && *number >= min && *number <= max) return spell(*number);
  throw BadOption(fmt::format("{} cannot be '{}': use a {} from {} to {}", key, value,
                              kind == Kind::Bytes ? "size" : "number", spell(min), spell(max)));
}

Options::Options(const std::vector<OptionSpec>& specs, const OptionValues& given) {
  std::vector<std::string> keys;
  for (const OptionSpec& spec : specs) {
    const auto value = given.find(spec.key);
    values_[spec.key] = value == given.end() ? spec.fallback : spec.normalise(value->second);
    keys.push_back(spec.key);
  }
  for (const auto& [key, value] : given) {
    if (values_.contains(key)) continue;
    if (keys.empty()) throw BadOption(fmt::format("unknown option '{}': there are none", key));
    throw BadOption(fmt::format("unknown option '{}': use {}", key, fmt::join(keys, ", ")));
  }
}

std::optional<std::uint64_t> Options::number(const std::string& key) const {
  return parse_bytes(text(key));
}

}  // namespace psbench::transport
