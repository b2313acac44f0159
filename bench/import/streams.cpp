#include "psbench/bench/import/streams.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <regex>
#include <set>
#include <unordered_map>

namespace psbench::bench::logs {
namespace {

constexpr std::size_t kLongestPrefix = 120;
constexpr std::size_t kLongestTimestamp = 48;
constexpr std::string_view kEndsOfPrefixes = ":|]>)\t";

// Removes ANSI control sequences, which run from "ESC [" to a character from '@' to '~'.
void remove_colours(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\033' || text[i + 1] == '\n') {
      text[kept++] = text[i];
      continue;
    }
    ++i;
    bool in_sequence = text[i] == '[' || text[i] == '(';
    while (in_sequence && i + 1 < text.size() && static_cast<signed char>(text[i + 1]) >= ' ') {
      ++i;
      in_sequence = text[i] < '@';
    }
  }
  text.resize(kept);
}

// These are the forms of `date`, syslog, ISO 8601 (which GitLab follows with a stream's number),
// and seconds in brackets.
std::string_view without_timestamp(std::string_view text) {
  static const std::regex timestamp(
      R"(\[?[A-Z][a-z]{2} [A-Z][a-z]{2} +\d+ [\d:.]{8,}(?: [A-Z]{3,4})? \d{4}\]?)"
      R"(|\[?(?:[A-Z][a-z]{2} +\d+ |\d{4}[-/]\d\d[-/]\d\d[T _])?\d\d:\d\d:\d\d(?:[.,]\d+)?)"
      R"((?:Z(?: \d\d[OE]\+?)?|[+-]\d\d:?\d\d)?\]?|\[ *\d+\.\d{3,}\])");
  const std::string_view start = text.substr(0, kLongestTimestamp);
  const std::size_t colon = start.find(':');
  // Most lines have no timestamp, and a regular expression is slow.
  if (!start.starts_with('[') &&
      (colon >= start.size() || !begins_with_digit(start.substr(colon + 1))))
    return text;
  std::cmatch found;
  if (!std::regex_search(start.data(), start.data() + start.size(), found, timestamp,
                         std::regex_constants::match_continuous))
    return text;
  return trimmed(text.substr(found.length()));
}

// Every tool's output has a line that begins so: a comment, a rule, a heading or a key of JSON.
bool is_landmark(std::string_view text) {
  if (text.starts_with('"') || text.starts_with("{\""))
    return text.substr(0, kLongestPrefix).find("\":") != std::string_view::npos;
  return text.starts_with('#') || text.starts_with('|') || text.starts_with("---") ||
         text.starts_with("+--") || text.starts_with("[ ID]") || text.starts_with("iterations,");
}

// Open MPI frames its messages with these, which would pass for a tool's own rules.
bool is_open_mpi_rule(std::string_view text) {
  constexpr std::size_t kDashes = 74;
  return text.size() - (text.find_last_not_of('-') + 1) == kDashes && !text.starts_with('+');
}

// Launchers' prefixes have many forms, such as "[1,0]<stdout>:", "0:" and "node-1 |". So a prefix
// is whatever stands before a landmark, and ends in punctuation. GitHub's ends in a tab and a time.
std::string_view prefix_before_landmark(std::string_view text) {
  if (is_landmark(text)) return {};
  const std::string_view start = text.substr(0, std::min(text.find('"'), kLongestPrefix));
  for (std::size_t end = start.find_first_of(kEndsOfPrefixes); end < start.size();
       end = start.find_first_of(kEndsOfPrefixes, end + 1)) {
    const std::string_view rest = trimmed(text.substr(end + 1, 2 * kLongestPrefix));
    if ((start[end] != '\t' || begins_with_digit(rest)) && is_landmark(without_timestamp(rest)))
      return text.substr(0, end + 1);
  }
  return {};
}

// mpirun repeats its tag within a line that the program printed in pieces.
void blank_out(std::string_view tag, std::string_view line, std::string& text) {
  for (std::size_t at = line.find(tag); at < line.size(); at = line.find(tag, at + tag.size()))
    std::fill_n(text.begin() + (line.data() - text.data()) + static_cast<std::ptrdiff_t>(at),
                tag.size(), ' ');
}

std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  for (std::size_t number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = without_timestamp(trimmed(text.substr(0, end)));
    if (!line.empty() && !is_open_mpi_rule(line))
      lines.push_back({line, number, end < text.size()});
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

}  // namespace

std::vector<std::vector<Line>> split_into_streams(std::string& text) {
  remove_colours(text);
  boost::replace_all(text, "\u00A0", " ");  // Text that was copied from a web page has these.
  const std::vector<Line> lines = lines_of(text);

  std::unordered_map<std::string, std::size_t> stream_of_prefix;
  std::set<std::size_t, std::greater<>> lengths;
  for (const Line& line : lines) {
    const std::string_view prefix = prefix_before_landmark(line.text);
    if (prefix.empty()) continue;
    stream_of_prefix.emplace(prefix, stream_of_prefix.size());
    lengths.insert(prefix.size());
  }

  std::vector<std::vector<Line>> streams(std::max<std::size_t>(1, stream_of_prefix.size()));
  // A line without a prefix, such as the launcher's own error, belongs with the line before it.
  std::size_t stream = 0;
  for (Line line : lines) {
    for (const std::size_t length : lengths) {
      const auto found = stream_of_prefix.find(std::string(line.text.substr(0, length)));
      if (found == stream_of_prefix.end()) continue;
      const auto& [prefix, index] = *found;
      stream = index;
      line.text.remove_prefix(prefix.size());
      if (prefix.ends_with(">:")) blank_out(prefix, line.text, text);
      line.text = without_timestamp(trimmed(line.text));
      break;
    }
    if (!line.text.empty()) streams[stream].push_back(line);
  }
  return streams;
}

}  // namespace psbench::bench::logs
