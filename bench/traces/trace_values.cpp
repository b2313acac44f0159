#include "psbench/bench/traces/trace_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/bench/patterns/schedule/schedule_builder.h"

namespace psbench::bench {
namespace {

const TraceJson& null_value() {
  static const TraceJson null;
  return null;
}

// A damaged trace could otherwise fill the report.
void add_trace_note(RankTrace& trace, const char* format, const std::string& word) {
  constexpr std::size_t kMostNotes = 20;
  constexpr std::size_t kLongestWord = 60;
  if (trace.notes.size() < kMostNotes)
    trace.notes.insert(fmt::format(fmt::runtime(format), word.substr(0, kLongestWord)));
}

}  // namespace

const TraceJson& member_of(const TraceJson& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() ? null_value() : *found;
}

const TraceJson& item_of(const TraceJson& list, std::size_t index) {
  return list.is_array() && index < list.size() ? list[index] : null_value();
}

std::string text_in(const TraceJson& value) {
  if (value.is_null()) return "";
  // A tool that rewrites a trace may turn 4 into 4.0.
  if (value.is_number_float()) return fmt::to_string(value.get<double>());
  return value.is_number() ? value.dump() : value.get<std::string>();
}

std::optional<std::uint64_t> count_in(const TraceJson& value) {
  return value.is_primitive() && !value.is_boolean() ? parse_count(text_in(value)) : std::nullopt;
}

std::optional<std::vector<std::uint64_t>> counts_in(const TraceJson& value) {
  TraceJson items = value;
  if (value.is_string()) {
    const std::string text = text_in(value);
    if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
    items = text.size() == 2 ? std::vector<std::string>{}
                             : split_trimmed(text.substr(1, text.size() - 2), ',');
  }
  if (!items.is_array()) return std::nullopt;
  std::vector<std::uint64_t> numbers;
  for (const TraceJson& item : items) {
    const auto number = count_in(item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

RankList as_ranks(const std::vector<std::uint64_t>& numbers) {
  for (const std::uint64_t rank : numbers) {
    if (rank < Schedule::kMostRanks) continue;
    throw UsageError(
        fmt::format("it has a rank {}, and psbench runs at most {} ranks; record a smaller job",
                    rank, Schedule::kMostRanks));
  }
  return {numbers.begin(), numbers.end()};
}

double elements_in(const TraceJson& shape) {
  double elements = 1;
  for (const TraceJson& side : shape) elements *= side.get<double>();
  return elements;
}

std::uint64_t bytes_of(double elements, const std::string& type, RankTrace& trace) {
  const auto each = bytes_of_element(type);
  if (!each && elements != 0) {
    add_trace_note(trace,
                   type.empty() ? "elements whose type the trace lacks are taken for float32"
                                : "elements of the unknown type '{}' are taken for float32",
                   type);
  }
  const double bytes = elements * static_cast<double>(each.value_or(4));
  if (!(bytes >= 0 && bytes <= ScheduleBuilder::kMostBytes))
    throw UsageError("a tensor's size is negative or above 1 TB; record the trace again");
  return static_cast<std::uint64_t>(bytes);
}

std::optional<OperationKind> kind_in_trace(const std::string& name, RankTrace& trace) {
  constexpr std::array<std::string_view, 6> kWithoutTraffic{"wait",  "init", "coalesced",
                                                            "split", "",     "comm_init"};
  const std::optional<OperationKind> kind = operation_named(name);
  if (kind == OperationKind::UnevenAllToAll) return OperationKind::AllToAll;
  if (kind && *kind < OperationKind::Compute) return kind;
  if (std::ranges::count(kWithoutTraffic, name) == 0)
    add_trace_note(trace, "the operation '{}' is unknown, and is left out", name);
  return std::nullopt;
}

}  // namespace psbench::bench
