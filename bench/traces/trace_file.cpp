#include "psbench/bench/traces/trace_file.h"

#include <fmt/format.h>

#include "psbench/base/errors.h"
#include "psbench/bench/traces/flight_recorder.h"
#include "psbench/bench/traces/pickle.h"
#include "psbench/bench/traces/profiler.h"

namespace psbench::bench {
namespace {

// The call stacks take most of a flight recorder's dump.
constexpr std::string_view kStacksKey = "frames";

template <class Read>
auto explaining_json_errors(Read read) {
  try {
    return read();
  } catch (const TraceJson::exception& error) {
    const std::string what = error.what();
    const bool is_syntax = dynamic_cast<const TraceJson::parse_error*>(&error) != nullptr;
    throw UsageError(fmt::format("it is {}:{}; copy or record it again",
                                 is_syntax ? "not valid JSON" : "not as PyTorch writes a trace",
                                 what.substr(what.find(']') + 1, 200)));
  }
}

// Takes the items of the two long lists as the parser ends them, and has it discard them.
class JsonTraceReader {
 public:
  std::optional<RankTrace> read(std::istream& stream) {
    const TraceJson rest = TraceJson::parse(stream, std::ref(*this));
    if (rest.contains("traceEvents")) {
      events_.finish(member_of(rest, "distributedInfo"));
    } else if (rest.contains("entries") || rest.contains("pg_config")) {
      add_recorder_groups(member_of(rest, "pg_config"), trace_);
    } else {
      return std::nullopt;
    }
    return std::move(trace_);
  }

  bool operator()(int depth, TraceJson::parse_event_t event, const TraceJson& parsed) {
    using enum TraceJson::parse_event_t;
    constexpr int kDeepest = 64;
    if (depth > kDeepest) throw UsageError("it is nested too deeply to be a trace; check its name");
    if (event == key && depth == 1) section_ = parsed.get<std::string>();
    const bool is_recorder = section_ == "entries";
    if (event == key) {
      const auto& name = parsed.get_ref<const std::string&>();
      if (depth > 1) return name != kStacksKey;
      if (name == "input_length")
        throw UsageError(
            "it is a trace of inference requests; give it to --strategy kv as --requests");
      return is_recorder || name == "traceEvents" || name == "pg_config" ||
             name == "distributedInfo";
    }
    if (depth != 2 || event == object_start || event == array_start ||
        (!is_recorder && section_ != "traceEvents"))
      return true;
    is_recorder ? add_recorder_entry(parsed, trace_) : events_.add(parsed);
    return false;
  }

 private:
  RankTrace trace_;
  ProfilerEvents events_{trace_};
  std::string section_;
};

}  // namespace

std::optional<RankTrace> read_json_trace(std::istream& stream) {
  return explaining_json_errors([&] { return JsonTraceReader().read(stream); });
}

RankTrace read_pickled_trace(const std::string& bytes) {
  return explaining_json_errors([&] {
    const TraceJson dump = read_pickle(bytes, kStacksKey);
    if (!dump.contains("entries") && !dump.contains("pg_config"))
      throw UsageError("it is a pickle, but no dump of the flight recorder; check its name");
    RankTrace trace;
    for (const TraceJson& entry : member_of(dump, "entries")) add_recorder_entry(entry, trace);
    add_recorder_groups(member_of(dump, "pg_config"), trace);
    return trace;
  });
}

}  // namespace psbench::bench
