#include "psbench/transport/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/transport/error.h"

namespace psbench::transport {

// The installed header declares these helpers from base/ in its own namespace, for modules.
std::string lower_case(std::string_view text) { return psbench::lower_case(text); }
std::string format_bytes(std::uint64_t bytes) { return psbench::format_bytes(bytes); }

std::optional<std::uint64_t> parse_count(std::string_view text) {
  return psbench::parse_count(text);
}

std::optional<std::uint64_t> parse_bytes(std::string_view text, std::uint64_t bare_unit) {
  return psbench::parse_bytes(text, bare_unit);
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
  auto number = kind == Kind::Bytes ? parse_bytes(value) : parse_count(value);
  // Traffic classes and partition keys are usually written in hexadecimal.
  if (std::uint64_t bits = 0; kind == Kind::Count && lower.starts_with("0x")) {
    const char* end = lower.data() + lower.size();
    const auto [rest, error] = std::from_chars(lower.data() + 2, end, bits, 16);
    if (error == std::errc() && rest == end) number = bits;
  }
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
