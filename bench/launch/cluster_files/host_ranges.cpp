#include "psbench/bench/launch/cluster_files/host_ranges.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"

namespace psbench::bench {
namespace {

// The text before a bracket, and the ranges within it.
struct Part {
  struct Range {
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    std::size_t digits = 0;
  };

  std::string prefix;
  std::vector<Range> ranges;
};

Part::Range read_range(const std::string& text, const std::string& item) {
  const std::vector<std::string> ends = split_trimmed(text, '-');
  const auto first = parse_count(ends.front());
  const auto last = parse_count(ends.back());
  if (ends.size() > 2 || !first || !last || *first > *last) {
    throw UsageError(fmt::format(
        "'{}' in '{}' is not a range; write numbers from low to high, as in gpu[01-04,07]", text,
        item));
  }
  check_host_count(*last - *first);
  return {*first, *last - *first + 1, ends.front().size()};
}

}  // namespace

void check_host_count(std::size_t count) {
  if (count > kMostHosts)
    throw UsageError(fmt::format("there are more than {} hosts; check the ranges", kMostHosts));
}

std::vector<std::string> split_outside_brackets(const std::string& text, char separator) {
  std::vector<std::string> items(1);
  bool within = false;
  for (const char c : text) {
    if (c == '[' || c == ']') within = c == '[';
    if (c == separator && !within) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  for (std::string& item : items) boost::trim(item);
  return items;
}

std::vector<std::string> expand_host_ranges(const std::string& item) {
  // A longer item is left whole, to be refused as a name.
  constexpr std::size_t kLongestName = 512;
  if (item.find(':') != std::string::npos) return {item};
  std::vector<Part> parts;
  std::size_t count = 1;
  std::size_t length = 0;
  std::size_t rest = 0;
  for (std::size_t open = 0; (open = item.find('[', rest)) != std::string::npos;) {
    const std::size_t close = item.find(']', open);
    // Some people put brackets around an IPv4 address too.
    if (close == std::string::npos || item.find('.', open) < close) return {item};
    Part& part = parts.emplace_back(Part{item.substr(rest, open - rest)});
    std::size_t numbers = 0;
    std::size_t widest = 0;
    for (const std::string& text : split_trimmed(item.substr(open + 1, close - open - 1), ',')) {
      check_host_count(numbers += part.ranges.emplace_back(read_range(text, item)).count);
      widest = std::max(widest, text.size());
    }
    check_host_count(count *= numbers);
    length += part.prefix.size() + widest;
    rest = close + 1;
    if (length + item.size() - std::max(rest, item.rfind(']')) > kLongestName) return {item};
  }

  std::vector<std::string> names{""};
  for (const Part& part : parts) {
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const Part::Range& range : part.ranges) {
        for (std::uint64_t i = 0; i < range.count; ++i)
          longer.push_back(
              fmt::format("{}{}{:0{}}", name, part.prefix, range.first + i, range.digits));
      }
    }
    names = std::move(longer);
  }
  for (std::string& name : names) name += item.substr(rest);
  return names;
}

}  // namespace psbench::bench
