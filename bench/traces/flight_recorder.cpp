#include "psbench/bench/traces/flight_recorder.h"

#include "psbench/base/errors.h"
#include "psbench/base/units.h"

namespace psbench::bench {
namespace {

std::uint64_t bytes_of_tensors(const TraceJson& shapes, const TraceJson& types, RankTrace& trace) {
  std::uint64_t bytes = 0;
  for (std::size_t index = 0; const TraceJson& shape : shapes)
    bytes += bytes_of(elements_in(shape), text_in(item_of(types, index++)), trace);
  return bytes;
}

std::optional<std::vector<std::uint64_t>> input_splits_of(const TraceJson& entry) {
  for (const auto& [key, value] : entry.items()) {
    if (key.starts_with("in") && key.find("split") != std::string::npos) return counts_in(value);
  }
  return std::nullopt;
}

}  // namespace

// A name looks like "gloo:all_reduce", "nccl:send 0->3" or "nccl:recv 0<-3".
void add_recorder_entry(const TraceJson& entry, RankTrace& trace) {
  const std::string title = text_in(member_of(entry, "profiling_name"));
  if (title.empty() || !entry.contains("input_sizes")) {
    throw UsageError(
        "an entry has no profiling_name or no input_sizes; record it with PyTorch 2.3 or later");
  }
  const std::string name = title.substr(title.find(':') + 1);
  const auto kind = kind_in_trace(name.substr(0, name.find(' ')), trace);
  if (!kind) return;
  const TraceJson& group = member_of(entry, "process_group");
  TraceRecord record{
      .kind = *kind,
      .group = text_in(group.is_array() ? item_of(group, 0) : member_of(entry, "pg_id")),
      .sequence =
          count_in(member_of(entry, entry.contains("seq_id") ? "seq_id" : "collective_seq_id")),
      .input_bytes = bytes_of_tensors(member_of(entry, "input_sizes"),
                                      member_of(entry, "input_dtypes"), trace),
      .output_bytes = bytes_of_tensors(member_of(entry, "output_sizes"),
                                       member_of(entry, "output_dtypes"), trace)};
  if (is_point_to_point(*kind)) record.peer = parse_count(name.substr(name.find_last_of(">-") + 1));
  if (*kind == OperationKind::AllToAll) record.splits = input_splits_of(entry);
  if (title.starts_with("gloo:"))
    trace.notes.emplace("Gloo's flight recorder has no sends and receives, so any are missing");
  TraceGroup& described = trace.groups[record.group];
  if (described.description.empty()) described.description = text_in(item_of(group, 1));
  trace.records.push_back(std::move(record));
}

void add_recorder_groups(const TraceJson& groups, RankTrace& trace) {
  for (const auto& [name, group] : groups.items()) {
    // Version 1 has only the ranks.
    const auto ranks = counts_in(group.is_object() ? member_of(group, "ranks") : group);
    TraceGroup& described = trace.groups[name];
    if (ranks) described.ranks = as_ranks(*ranks);
    if (described.description.empty()) described.description = text_in(member_of(group, "desc"));
  }
}

}  // namespace psbench::bench
