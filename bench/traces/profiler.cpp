#include "psbench/bench/traces/profiler.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

constexpr std::size_t kNoArgument = SIZE_MAX;

// The positions among the arguments of a c10d:: call.
struct Signature {
  std::size_t input = 0;
  std::size_t output = 0;
  std::size_t peer = kNoArgument;
};

Signature signature_of(OperationKind kind) {
  switch (kind) {
    case OperationKind::AllGather:
    case OperationKind::ReduceScatter:
    case OperationKind::AllToAll:
      return {1, 0};
    case OperationKind::Gather:
    case OperationKind::Scatter:
      return {1, 0, 3};
    case OperationKind::Reduce:
      return {0, 0, 3};
    case OperationKind::Broadcast:
    case OperationKind::Send:
    case OperationKind::Receive:
      return {0, 0, 2};
    default:
      return {};
  }
}

// The profiler records the shape of a tensor and of a list of tensors, but not of a list of lists.
double elements_in_argument(const TraceJson& arguments, std::size_t index) {
  const TraceJson& shape = item_of(member_of(arguments, "Input Dims"), index);
  const std::string type = text_in(item_of(member_of(arguments, "Input type"), index));
  if (type != "TensorList") return type.empty() || type == "ScalarList" ? 0 : elements_in(shape);
  double elements = 0;
  for (const TraceJson& each : shape) elements += elements_in(each);
  return elements;
}

}  // namespace

void ProfilerEvents::add(const TraceJson& event) {
  const TraceJson& title = member_of(event, "name");
  if (!title.is_string()) return;
  const auto& name = title.get_ref<const std::string&>();
  const TraceJson& arguments = member_of(event, "args");
  const auto time = [&] { return member_of(event, "ts").get<double>(); };
  if (name.starts_with("ProfilerStep#")) steps_.insert(name);
  has_communication_ = has_communication_ || name.starts_with("nccl") ||
                       name.starts_with("c10d::") || name == "record_param_comms";
  if (arguments.contains("In msg nelems") && arguments.contains("Collective name")) {
    if (name == "record_param_comms") {
      add_described(arguments, time(), described_calls_);
      described_kernels_ = {};
    } else if (described_calls_.empty() && member_of(event, "cat") == "kernel") {
      add_described(arguments, time(), described_kernels_);
    }
  } else if (name.starts_with("c10d::") && arguments.contains("Input Dims")) {
    if (described_calls_.empty()) add_call(name.substr(name.rfind(':') + 1), arguments, time());
  } else if (name.starts_with("gloo:")) {
    uses_gloo_ = true;
    gloo_types_[{elements_in_argument(arguments, 0), time()}] =
        text_in(item_of(member_of(arguments, "Input type"), 0));
  }
}

void ProfilerEvents::add_described(const TraceJson& arguments, double time,
                                   std::vector<TraceRecord>& records) {
  const auto kind = kind_in_trace(text_in(member_of(arguments, "Collective name")), trace_);
  if (!kind) return;
  const auto bytes = [&](const char* key) {
    const auto elements = count_in(member_of(arguments, key));
    if (!elements && arguments.contains(key))
      throw UsageError(fmt::format("an event's \"{}\" is no whole number; record it again", key));
    return bytes_of(static_cast<double>(elements.value_or(0)),
                    text_in(member_of(arguments, "dtype")), trace_);
  };
  const bool is_named = arguments.contains("Process Group Name");
  TraceRecord record{
      .kind = *kind,
      .group = text_in(member_of(arguments, is_named ? "Process Group Name" : "Process Group ID")),
      .input_bytes = bytes("In msg nelems"),
      .output_bytes = bytes("Out msg nelems"),
      .time = time};
  // The earliest traces with sizes tell their groups apart only by size.
  if (record.group.empty()) record.group = "size_" + text_in(member_of(arguments, "Group size"));
  if (is_point_to_point(*kind)) {
    record.peer =
        count_in(member_of(arguments, *kind == OperationKind::Send ? "Dst Rank" : "Src Rank"));
    record.peer_is_global = true;
  }
  if (*kind == OperationKind::AllToAll)
    record.splits = counts_in(member_of(arguments, "In split size"));
  if (!trace_.groups.contains(record.group)) add_group_of(arguments, record.group);
  records.push_back(std::move(record));
}

void ProfilerEvents::add_group_of(const TraceJson& arguments, const std::string& name) {
  const auto size = count_in(member_of(arguments, "Group size"));
  const auto start = count_in(member_of(arguments, "Global rank start"));
  const auto stride = count_in(member_of(arguments, "Global rank stride"));
  std::vector<std::uint64_t> ranks =
      counts_in(member_of(arguments, "Process Group Ranks")).value_or(std::vector<std::uint64_t>{});
  if (ranks.empty() && start && stride > 0) {
    for (std::uint64_t i = 0; i < size && i <= Schedule::kMostRanks; ++i)
      ranks.push_back(*start + i * stride.value_or(1));
  }
  trace_.groups[name] = {text_in(member_of(arguments, "Process Group Description")),
                         as_ranks(ranks), size.value_or(0)};
}

void ProfilerEvents::add_call(const std::string& name, const TraceJson& arguments, double time) {
  constexpr std::size_t kInputSplits = 4;
  const auto kind = kind_in_trace(name, trace_);
  if (!kind) return;
  const auto [input, output, peer] = signature_of(*kind);
  const TraceJson& values = member_of(arguments, "Concrete Inputs");
  GlooCall call{{.kind = *kind, .peer = count_in(item_of(values, peer)), .time = time},
                elements_in_argument(arguments, input),
                elements_in_argument(arguments, output),
                text_in(item_of(member_of(arguments, "Input type"), input))};
  if (*kind == OperationKind::AllToAll)
    call.record.splits = counts_in(item_of(values, kInputSplits));
  gloo_calls_.push_back(std::move(call));
}

// Gloo's own event for a call begins after the call does, and has the type of its tensor.
std::string ProfilerEvents::type_of(const GlooCall& call) const {
  if (bytes_of_element(call.type)) return call.type;
  for (const double elements : {call.inputs, call.outputs}) {
    const auto event = gloo_types_.lower_bound({elements, call.record.time});
    if (elements > 0 && event != gloo_types_.end() && event->first.first == elements)
      return event->second;
  }
  return "";
}

void ProfilerEvents::take_gloo_calls() {
  for (const auto& [name, group] : trace_.groups) {
    if (group.ranks.size() < 2 || group.ranks.size() == trace_.world_size) continue;
    throw UsageError(fmt::format(
        "the job has a subgroup '{}', and with Gloo the profiler does not record which group an "
        "operation used; replay the flight recorder's dumps instead",
        name));
  }
  trace_.groups = {{"", {kDefaultGroup}}};
  for (GlooCall& call : gloo_calls_) {
    const std::string type = type_of(call);
    call.record.input_bytes = bytes_of(call.inputs, type, trace_);
    call.record.output_bytes = bytes_of(call.outputs, type, trace_);
    trace_.records.push_back(std::move(call.record));
  }
}

void ProfilerEvents::read_info(const TraceJson& info) {
  if (const auto rank = count_in(member_of(info, "rank"))) trace_.rank = as_ranks({*rank})[0];
  if (const auto size = count_in(member_of(info, "world_size")); size > 0)
    trace_.world_size = as_ranks({size.value_or(1) - 1})[0] + 1;
  for (const TraceJson& group : member_of(info, "pg_config")) {
    TraceGroup& described = trace_.groups[text_in(member_of(group, "pg_name"))];
    if (described.description.empty()) described.description = text_in(member_of(group, "pg_desc"));
    if (const auto ranks = counts_in(member_of(group, "ranks")); ranks && !ranks->empty())
      described.ranks = as_ranks(*ranks);
  }
}

void ProfilerEvents::finish(const TraceJson& info) {
  read_info(info);
  trace_.steps = steps_.size();
  trace_.records = std::move(described_calls_.empty() ? described_kernels_ : described_calls_);
  if (trace_.records.empty() && uses_gloo_ && !gloo_calls_.empty()) {
    take_gloo_calls();
  } else if (uses_gloo_ && !trace_.records.empty()) {
    trace_.notes.emplace("the job also used Gloo, whose operations are left out");
  }
  if (trace_.records.empty() && (has_communication_ || uses_gloo_)) {
    throw UsageError(
        "its collectives have no sizes; record it again with PyTorch 2.2 or later and "
        "record_shapes=True, or use the flight recorder, by setting TORCH_FR_BUFFER_SIZE=2000");
  }
  for (std::size_t place = 0; TraceRecord & record : trace_.records) record.place_in_file = place++;
  std::ranges::sort(trace_.records, {}, [](const TraceRecord& each) {
    return std::pair(each.time, each.place_in_file);
  });
}

}  // namespace psbench::bench
