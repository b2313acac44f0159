// The cluster files that have a line for each host or task.
#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "psbench/bench/layout/formats.h"
#include "psbench/results/text_file.h"
#include "psbench/transport/options.h"

namespace psbench::bench {
namespace {

// Spreadsheets quote fields, and may part them with semicolons or tabs.
std::vector<std::string> nabu_fields(const std::string& line) {
  const std::size_t first = line.find_first_of(",;");
  std::vector<std::string> fields =
      results::split_trimmed(line, first == std::string::npos ? '\t' : line[first]);
  for (std::string& field : fields)
    boost::trim_if(field, [](char c) { return c == '"' || c == ' '; });
  while (!fields.empty() && fields.back().empty()) fields.pop_back();
  if (!fields.empty()) fields.front() = transport::lower_case(fields.front());
  return fields;
}

void read_nabu_task(const std::vector<std::string>& fields, ClusterBuilder& builder) {
  if (fields.size() < 3 || fields.size() > 4)
    throw UsageError("expected job,host,port or job,host,port,gpu");
  if (fields[0] != "ps" && fields[0] != "worker")
    throw UsageError(fmt::format("the job cannot be '{}': use ps or worker", fields[0]));
  Seat seat{builder.add_host(host_in_file(fields[1])), parse_port(fields[2])};
  if (fields.size() == 4) seat.gpu = parse_gpu_number(fields[3]);
  builder.add_task(fields[0] == "ps" ? Role::Server : Role::Worker, seat);
}

struct HostLine {
  enum class Kind : std::uint8_t { Bare, Slots, Gpus, SlotsOrGpu };

  ClusterHost host;
  std::vector<std::uint32_t> numbers;
  Kind kind = Kind::Bare;
};

// Open MPI's words after a host. psbench takes its counts from --ps and --workers instead.
void check_slots(std::string words) {
  for (const char* spaced : {" =", "= "}) {
    while (words.find(spaced) != std::string::npos) boost::replace_all(words, spaced, "=");
  }
  for (const std::string& word : results::split_trimmed(transport::lower_case(words), ' ')) {
    if (word.empty()) continue;
    const std::string key = word.substr(0, word.find('='));
    const bool known = key == "slots" || key == "max_slots" || key == "max-slots" || key == "cpu";
    if (!known || key == word || !transport::parse_count(word.substr(key.size() + 1)))
      throw UsageError(fmt::format("expected one host, and perhaps slots=N; found '{}'", word));
  }
}

HostLine read_host_line(std::string text) {
  std::replace(text.begin(), text.end(), '\t', ' ');
  const auto [name, rest] = split_host(text);
  const std::size_t space = name.find(' ');
  HostLine line{host_in_file(name.substr(0, space))};
  if (space != std::string::npos) {
    check_slots(text.substr(space));
    line.kind = HostLine::Kind::Slots;
  } else if (rest) {
    std::vector<std::string> items = results::split_trimmed(*rest, ',');
    const bool is_list = items.size() > 1;
    if (is_list && items.back().empty()) items.pop_back();
    for (const std::string& item : items) {
      const std::uint64_t number = transport::parse_count(item).value_or(UINT64_MAX);
      if (number >= 1024) {
        throw UsageError(fmt::format(
            "'{}' is neither a number of slots nor of a GPU; for ports, write lines such as "
            "ps,{},2222",
            item, line.host.name));
      }
      line.numbers.push_back(static_cast<std::uint32_t>(number));
    }
    line.kind = is_list || line.numbers[0] == 0 ? HostLine::Kind::Gpus : HostLine::Kind::SlotsOrGpu;
  }
  return line;
}

// A server on every host, and a worker for each of its GPUs.
void add_parallax_tasks(const HostLine& line, ClusterBuilder& builder) {
  const std::size_t known = builder.cluster().hosts.size();
  const std::size_t agent = builder.add_host(line.host);
  const auto first_gpu = line.numbers.empty() ? std::nullopt : std::optional(line.numbers.front());
  if (agent == known) builder.add_task(Role::Server, {agent, 0, first_gpu});
  if (line.numbers.empty()) builder.add_task(Role::Worker, {agent});
  for (const std::uint32_t gpu : line.numbers) builder.add_task(Role::Worker, {agent, 0, gpu});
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
    const bool is_heading = &line == &lines.front() && !fields.empty() && fields[0] == "job";
    if (!fields.empty() && !is_heading)
      at_line(line.number, [&] { read_nabu_task(fields, builder); });
  }
  return builder.cluster();
}

ClusterFile parse_host_lines(const std::vector<NumberedLine>& lines) {
  using Kind = HostLine::Kind;
  std::vector<HostLine> hosts;
  std::map<Kind, const NumberedLine*> first;
  for (const NumberedLine& line : lines) {
    hosts.push_back(at_line(line.number, [&] { return read_host_line(line.text); }));
    first.try_emplace(hosts.back().kind, &line);
  }
  const bool parallax = first.contains(Kind::Gpus);
  if (parallax && first.contains(Kind::Slots)) {
    throw BadLine(first[Kind::Gpus]->number,
                  fmt::format("this lists GPUs as Parallax does, but line {} has an MPI "
                              "hostfile's slots; keep to one format",
                              first[Kind::Slots]->number));
  }
  ClusterBuilder builder;
  for (const HostLine& line : hosts) {
    if (parallax) {
      add_parallax_tasks(line, builder);
    } else {
      builder.add_host(line.host);
    }
  }
  ClusterFile file{builder.cluster()};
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
