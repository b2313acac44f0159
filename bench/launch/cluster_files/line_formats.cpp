// The cluster files that have a line for each host or task.
#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <set>
#include <sstream>

#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/launch/cluster_files/formats.h"

namespace psbench::bench {
namespace {

// Spreadsheets quote fields, and may separate them with semicolons or tabs.
std::vector<std::string> nabu_fields(const std::string& line) {
  const std::size_t first = line.find_first_of(",;[");
  std::vector<std::string> fields = split_outside_brackets(
      line, first == std::string::npos || line[first] == '[' ? '\t' : line[first]);
  for (std::string& field : fields)
    boost::trim_if(field, [](char c) { return c == '"' || c == ' '; });
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  if (!fields.empty()) fields.front() = lower_case(fields.front());
  return fields;
}

// pandas may write a whole number as 2222.0, and a spreadsheet as 2.222E+03.
std::string as_whole_number(const std::string& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool whole = error == std::errc() && *end == 0 && number == std::floor(number);
  return whole && std::abs(number) < 1e9 ? fmt::format("{:.0f}", number) : text;
}

// Detects a title, Excel's "sep=" line, or the column names. None could be a host or a task.
bool is_heading(const std::vector<std::string>& fields) {
  return fields[0] == "job" || fields[0].starts_with("sep=") ||
         (fields[0].find(' ') != std::string::npos && !fields[0].starts_with("ps ") &&
          !fields[0].starts_with("worker ") && fields[0].find('=') == std::string::npos);
}

void read_nabu_task(const std::vector<std::string>& fields, ClusterBuilder& builder) {
  if (fields.size() < 3 || fields.size() > 4)
    throw UsageError("expected job,host,port or job,host,port,gpu; begin any other line with #");
  if (fields[0] != "ps" && fields[0] != "worker")
    throw UsageError(fmt::format("the job cannot be '{}': use ps or worker", fields[0]));
  for (const ClusterHost& host : hosts_in_file(fields[1])) {
    TaskLocation location{builder.add_host(host), parse_port(as_whole_number(fields[2]))};
    if (fields.size() == 4) location.gpu = parse_gpu_number(as_whole_number(fields[3]));
    builder.add_task(fields[0] == "ps" ? Role::Server : Role::Worker, location);
  }
}

struct HostLine {
  enum class Kind : std::uint8_t { Bare, Slots, Gpus, SlotsOrGpu };

  std::vector<ClusterHost> hosts;
  std::vector<std::uint32_t> numbers;
  Kind kind = Kind::Bare;
};

// Splits a line into words. Spaces next to '=', ',' or ':' do not split.
std::vector<std::string> words_of(const std::string& text) {
  const auto joins = [](char c) { return c == '=' || c == ',' || c == ':'; };
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) {
    const bool continues =
        !words.empty() &&
        (joins(word.front()) || (joins(words.back().back()) && !words.back().ends_with("::")));
    (continues ? words.back() : words.emplace_back()) += word;
  }
  return words;
}

// Reads an Open MPI or MPICH attribute after a host. Counts and bindings are ignored: psbench takes
// its counts from --ps and --workers, and does its own binding.
void read_attribute(const std::string& word, ClusterHost& shared) {
  static const std::set<std::string> counts{"slots", "max_slots", "max-slots", "cpu", "count"};
  const std::size_t equals = std::min(word.find('='), word.size() - 1);
  const std::string key = word[equals] == '=' ? lower_case(word.substr(0, equals)) : "";
  const std::string value = word.substr(equals + 1);
  if (key == "user" || key == "username") {
    check_user_name(shared.ssh.user = value);
  } else if (key == "port") {
    shared.ssh.port = parse_port(value);
  } else if (key == "ifhn") {
    shared.data_address = parse_host(value).name;
  } else if (key != "binding" && !(counts.contains(key) && parse_count(value))) {
    throw UsageError(fmt::format(
        "expected one host, and perhaps slots=N, user=NAME or ifhn=ADDRESS; found '{}'", word));
  }
}

void read_numbers(const std::string& text, HostLine& line) {
  std::vector<std::string> items = split_trimmed(text, ',');
  const bool is_list = items.size() > 1;
  if (is_list && items.back().empty()) items.pop_back();
  for (const std::string& item : items) {
    const std::uint64_t number = parse_count(item).value_or(UINT64_MAX);
    if (number >= 1024) {
      throw UsageError(fmt::format(
          "'{}' is neither a number of slots nor of a GPU; for ports, write lines such as "
          "ps,{},2222",
          item, line.hosts.front().name));
    }
    line.numbers.push_back(static_cast<std::uint32_t>(number));
  }
  line.kind = is_list || line.numbers[0] == 0 ? HostLine::Kind::Gpus : HostLine::Kind::SlotsOrGpu;
}

// LSF writes "a 4 b 4", on one line or several. Grid Engine writes "a 4 all.q@a UNDEFINED".
HostLine read_scheduler_line(std::vector<std::string> words) {
  if (words.size() > 2 && words[2].find('@') != std::string::npos) words.resize(2);
  HostLine line{.kind = HostLine::Kind::Slots};
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (i + 1 == words.size() || parse_count(words[i])) {
      throw UsageError(fmt::format(
          "expected hosts that are each followed by a number of slots; found '{}'", words[i]));
    }
    check_slots(words[i + 1], words[i]);
    for (const ClusterHost& host : hosts_in_file(words[i])) line.hosts.push_back(host);
    check_host_count(line.hosts.size());
  }
  return line;
}

HostLine read_host_line(const std::string& text) {
  const std::vector<std::string> words = words_of(text);
  if (words.size() > 1 && parse_count(words[1])) return read_scheduler_line(words);
  const auto [name, rest] = split_host(words.at(0));
  HostLine line{hosts_in_file(boost::trim_right_copy_if(name, boost::is_any_of(",")))};
  // Refuse numbers, or a CSV table's other columns would be taken for hosts.
  for (const ClusterHost& host : line.hosts) {
    if (line.hosts.size() > 1 && parse_count(host.name)) {
      throw UsageError(fmt::format(
          "'{}' is not a host name; write one host on a line, or lines such as ps,HOST,2222",
          host.name));
    }
  }
  if (words.size() > 1) {
    if (rest && !parse_count(*rest))
      throw UsageError(fmt::format("'{}' is not a number of slots", *rest));
    ClusterHost shared;
    for (std::size_t i = 1; i < words.size(); ++i) read_attribute(words[i], shared);
    for (ClusterHost& host : line.hosts) {
      if (!shared.ssh.user.empty()) host.ssh.user = shared.ssh.user;
      host.ssh.port = shared.ssh.port;
      host.data_address = shared.data_address;
    }
    line.kind = HostLine::Kind::Slots;
  } else if (rest) {
    read_numbers(*rest, line);
  }
  return line;
}

// Parallax has a server on every host, and a worker for each of its GPUs.
void add_parallax_tasks(const HostLine& line, const ClusterHost& host, ClusterBuilder& builder) {
  const std::size_t known = builder.cluster().hosts.size();
  const std::size_t agent = builder.add_host(host);
  const auto first_gpu = line.numbers.empty() ? std::nullopt : std::optional(line.numbers.front());
  if (agent == known) builder.add_task(Role::Server, {agent, 0, first_gpu});
  if (line.numbers.empty()) builder.add_task(Role::Worker, {agent});
  for (const std::uint32_t gpu : line.numbers) builder.add_task(Role::Worker, {agent, 0, gpu});
}

Cluster parse_parallax(const std::vector<NumberedLine>& lines) {
  ClusterBuilder builder;
  for (const NumberedLine& line : lines) {
    at_line(line.number, [&] {
      const HostLine read = read_host_line(line.text);
      for (const ClusterHost& host : read.hosts) add_parallax_tasks(read, host, builder);
    });
  }
  return builder.cluster();
}

}  // namespace

bool looks_like_nabu(const NumberedLine& line) {
  const std::vector<std::string> fields = nabu_fields(line.text);
  return fields.size() > 2 && (fields[0] == "ps" || fields[0] == "worker");
}

Cluster parse_nabu(const std::vector<NumberedLine>& lines) {
  ClusterBuilder builder;
  for (const NumberedLine& line : lines) {
    const std::vector<std::string> fields = nabu_fields(line.text);
    if (fields.empty()) continue;
    if (is_heading(fields) && builder.cluster().hosts.empty()) continue;
    at_line(line.number, [&] { read_nabu_task(fields, builder); });
  }
  return builder.cluster();
}

ClusterFile parse_host_lines(const std::vector<NumberedLine>& lines) {
  using Kind = HostLine::Kind;
  ClusterBuilder plain;
  std::map<Kind, const NumberedLine*> first;
  for (const NumberedLine& line : lines) {
    const HostLine read = at_line(line.number, [&] { return read_host_line(line.text); });
    first.try_emplace(read.kind, &line);
    // Add the hosts before the format is known, so that oversized ranges are refused early.
    at_line(line.number, [&] {
      for (const ClusterHost& host : read.hosts) plain.add_host(host);
    });
  }
  const bool parallax = first.contains(Kind::Gpus);
  if (parallax && first.contains(Kind::Slots)) {
    throw BadLine(first[Kind::Gpus]->number,
                  fmt::format("this lists GPUs as Parallax does, but line {} has an MPI "
                              "hostfile's slots; keep to one format",
                              first[Kind::Slots]->number));
  }
  ClusterFile file{parallax ? parse_parallax(lines) : plain.cluster()};
  if (!parallax && !first.contains(Kind::Slots) && first.contains(Kind::SlotsOrGpu)) {
    const NumberedLine& line = *first[Kind::SlotsOrGpu];
    file.warnings.push_back(fmt::format(
        "line {0}: '{1}' is ambiguous, and is read as a hostfile's slots; write slots=N to say so, "
        "or '{1},' for a GPU as in Parallax",
        line.number, line.text));
  }
  return file;
}

}  // namespace psbench::bench
