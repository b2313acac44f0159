#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/base/units.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"

namespace psbench::bench {
namespace {

std::string format_amount(const ScheduledOperation& operation) {
  if (operation.kind >= OperationKind::Compute)
    return fmt::format("{}ms", static_cast<double>(operation.nanoseconds) / 1e6);
  if (operation.matrix.empty()) return format_bytes(operation.bytes);
  std::vector<std::string> rows;
  for (const std::vector<std::uint64_t>& row : operation.matrix)
    rows.push_back(fmt::format("{}", fmt::join(row, ",")));
  return fmt::format("{}", fmt::join(rows, "; "));
}

struct Repetitions {
  std::size_t length = 1;
  std::size_t times = 1;
};

// Finds the short run whose repetitions cover the most of the beginning.
Repetitions repetitions_at(std::span<const std::uint32_t> operations) {
  constexpr std::size_t kLongestRun = 64;
  Repetitions best;
  for (std::size_t length = 1; length <= std::min(kLongestRun, operations.size() / 2); ++length) {
    const std::span later = operations.subspan(length);
    const std::size_t alike = std::ranges::mismatch(later, operations).in1 - later.begin();
    if (const std::size_t times = alike / length + 1;
        times > 1 && times * length > std::max<std::size_t>(best.times * best.length, 3))
      best = {length, times};
  }
  return best;
}

// NOLINTNEXTLINE(misc-no-recursion): Each level at least halves the run.
void append_lines(const std::vector<std::string>& lines, std::span<const std::uint32_t> operations,
                  const std::string& indent, std::string& text) {
  while (!operations.empty()) {
    const auto [length, times] = repetitions_at(operations);
    if (times == 1) {
      text += indent + lines[operations[0]];
    } else {
      text += fmt::format("{}repeat {}\n", indent, times);
      append_lines(lines, operations.first(length), indent + "  ", text);
      text += indent + "end\n";
    }
    operations = operations.subspan(length * times);
  }
}

}  // namespace

std::string format_ranks(const RankList& ranks) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, end = 1; first < ranks.size(); first = end++) {
    while (end < ranks.size() && ranks[end] == ranks[end - 1] + 1) ++end;
    ranges.push_back(end - first == 1 ? std::to_string(ranks[first])
                                      : fmt::format("{}-{}", ranks[first], ranks[end - 1]));
  }
  return fmt::format("{}", fmt::join(ranges, ","));
}

std::string as_group_name(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return text;
}

std::string format_operation(const Schedule& schedule, const ScheduledOperation& operation) {
  std::string line = name_of(operation.kind);
  if (operation.kind != OperationKind::Barrier) line += " " + format_amount(operation);
  if (operation.groups != 0) line += " group=" + schedule.groups[operation.groups].name;
  if (has_root(operation.kind)) line += fmt::format(" root={}", operation.peer);
  if (is_point_to_point(operation.kind)) {
    line += fmt::format(" {}={}", operation.kind == OperationKind::Send ? "to" : "from",
                        operation.peer);
  }
  if (operation.page_bytes > 0) line += " page=" + format_bytes(operation.page_bytes);
  return line;
}

std::string format_schedule(const Schedule& schedule) {
  std::string text = fmt::format("ranks {}\n", schedule.ranks);
  if (schedule.job_steps > 1) text += fmt::format("steps {}\n", schedule.job_steps);
  for (const NamedGroups& groups : std::span(schedule.groups).subspan(1)) {
    text += "group " + groups.name;
    for (const RankList& members : groups.members) text += " " + format_ranks(members);
    text += '\n';
  }
  std::vector<std::string> lines;
  for (const ScheduledOperation& operation : schedule.operations)
    lines.push_back(format_operation(schedule, operation) + '\n');
  std::vector<RankList> ranks(schedule.sequences.size());
  for (std::uint32_t rank = 0; rank < schedule.ranks; ++rank)
    ranks[schedule.sequence_of_rank[rank]].push_back(rank);
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    text += fmt::format("\non {}\n", format_ranks(ranks[index]));
    append_lines(lines, schedule.sequences[index].operations, "", text);
  }
  return text;
}

}  // namespace psbench::bench
