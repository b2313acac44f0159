#include "psbench/bench/suite/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "psbench/results/json.h"

namespace psbench::bench {
namespace {

std::string name_event(const char* kind, std::size_t pid, std::size_t tid,
                       const std::string& name) {
  return fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}}}})", kind,
                     pid, tid, results::dump(name));
}

std::string span_event(const Span& span, std::size_t pid, std::size_t tid) {
  constexpr std::array kNames{"step", "send", "receive", "add", "wait"};
  return fmt::format(
      R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"{}":{}}}}})",
      kNames.at(static_cast<std::size_t>(span.activity)), pid, tid,
      static_cast<double>(span.begin_ns) / 1000,
      static_cast<double>(span.end_ns - span.begin_ns) / 1000,
      span.activity == Activity::Step ? "step" : "bytes", span.amount);
}

}  // namespace

TraceFile make_trace_file(const Workload& workload, const std::vector<protocol::Report>& reports) {
  TraceFile file;
  std::vector<std::string> events;
  std::size_t pid = 0;
  std::size_t tid = 0;
  for (const protocol::Report& report : reports) {
    events.push_back(
        name_event("process_name", ++pid, 0, report.task.name() + " on " + report.record.host));
    const Role other = report.task.role == Role::Server ? Role::Worker : Role::Server;
    for (std::uint32_t link = 0; const ThreadTrace& thread : report.measurement.traces) {
      const TaskId peer{other, workload.peer_of(link)};
      events.push_back(
          name_event("thread_name", pid, ++tid,
                     fmt::format("stream {} to {}", workload.stream_of(link++), peer.name())));
      for (const Span& span : thread.spans) events.push_back(span_event(span, pid, tid));
      file.dropped += thread.dropped;
    }
  }
  file.text = fmt::format("{{\"otherData\":{{\"dropped_events\":{}}},\"traceEvents\":[\n{}\n]}}\n",
                          file.dropped, fmt::join(events, ",\n"));
  return file;
}

}  // namespace psbench::bench
