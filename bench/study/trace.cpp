#include "psbench/bench/study/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "psbench/base/json.h"

namespace psbench::bench {
namespace {

std::string name_event(const char* kind, std::size_t pid, std::size_t tid,
                       const std::string& name) {
  return fmt::format(R"({{"ph":"M","name":"{}","pid":{},"tid":{},"args":{{"name":{}}}}})", kind,
                     pid, tid, dump(name));
}

std::string span_event(const Span& span, std::size_t pid, std::size_t tid) {
  constexpr std::array kNames{"step", "send", "receive", "add", "wait"};
  return fmt::format(
      R"({{"ph":"X","name":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"{}":{}}}}})",
      kNames.at(static_cast<std::size_t>(span.activity)), pid, tid,
      static_cast<double>(span.begin_ns) / 1000,
      static_cast<double>(span.end_ns - span.begin_ns) / 1000,
      span.activity == Activity::Operation ? "step" : "bytes", span.amount);
}

const char* direction_of(const LinkPlan& link) {
  if (link.outbox.size > 0 && link.incoming.size > 0) return "with";
  return link.listens ? "from" : "to";
}

}  // namespace

TraceFile make_trace_file(const Workload& workload, const std::vector<protocol::Report>& reports) {
  const std::unique_ptr<Pattern> pattern = make_pattern(workload);
  TraceFile file;
  std::vector<std::string> events;
  std::size_t pid = 0;
  std::size_t tid = 0;
  for (const protocol::Report& report : reports) {
    events.push_back(
        name_event("process_name", ++pid, 0, report.task.name() + " on " + report.record.host));
    const TaskPlan plan = pattern->plan(report.task);
    for (std::size_t index = 0; const LinkTrace& thread : report.measurement.traces) {
      const LinkPlan& link = plan.links.at(index++);
      events.push_back(name_event("thread_name", pid, ++tid,
                                  fmt::format("{} {} {} {}", link.purpose, link.stream,
                                              direction_of(link), link.peer.name())));
      for (const Span& span : thread.spans) events.push_back(span_event(span, pid, tid));
      file.dropped += thread.dropped;
    }
  }
  file.text = fmt::format("{{\"otherData\":{{\"dropped_events\":{}}},\"traceEvents\":[\n{}\n]}}\n",
                          file.dropped, fmt::join(events, ",\n"));
  return file;
}

}  // namespace psbench::bench
