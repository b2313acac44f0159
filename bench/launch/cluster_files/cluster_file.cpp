#include "psbench/bench/launch/cluster_files/cluster_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "psbench/base/text.h"
#include "psbench/bench/launch/cluster_files/formats.h"

namespace psbench::bench {
namespace {

std::vector<NumberedLine> meaningful_lines(const std::string& text) {
  std::vector<NumberedLine> lines;
  for (std::size_t number = 0; const std::string& line : split_trimmed(text, '\n')) {
    NumberedLine kept{++number, boost::trim_copy(line.substr(0, line.find('#')))};
    if (!kept.text.empty() && !kept.text.starts_with("//")) lines.push_back(std::move(kept));
  }
  return lines;
}

// Whether the line has a YAML or JSON key of this name, with no plain value after it.
bool opens_block(const NumberedLine& line, const std::string& key) {
  std::string squeezed = lower_case(line.text);
  std::erase_if(squeezed, [](char c) { return c == ' ' || c == '\t' || c == '"' || c == '\''; });
  return squeezed == key + ":" || squeezed.find(key + ":[") != std::string::npos;
}

ClusterFile parse_any(const std::string& text) {
  const std::vector<NumberedLine> lines = meaningful_lines(text);
  const auto any_line = [&](auto test) { return std::any_of(lines.begin(), lines.end(), test); };
  if (lines.empty()) return {};
  if (any_line([](const NumberedLine& line) { return opens_block(line, "nodes"); }))
    return {parse_autodist(text)};
  if (lines.front().text.starts_with('{')) return {parse_tf_config(text).with_agent_per_host()};
  if (any_line(looks_like_nabu)) return {parse_nabu(lines)};
  return parse_host_lines(lines);
}

}  // namespace

std::vector<ClusterHost> hosts_in_file(const std::string& text) {
  std::vector<ClusterHost> hosts = parse_hosts(text);
  for (ClusterHost& host : hosts) {
    const std::string lower = lower_case(host.name);
    if (lower != host.name) host.spelling = host.name;
    host.name = lower;
  }
  return hosts;
}

ClusterFile parse_cluster_file(const std::string& text, const std::string& name) {
  ClusterFile file;
  try {
    // A no-break space comes from pasting out of a web page.
    file = parse_any(boost::replace_all_copy(text, "\xC2\xA0", " "));
  } catch (const BadLine& error) {
    throw FileError(fmt::format("{}, {}", name, error.what()));
  }
  if (file.cluster.hosts.empty()) throw FileError(name + ": it names no host");
  for (std::string& warning : file.warnings) warning = fmt::format("{}, {}", name, warning);
  return file;
}

}  // namespace psbench::bench
