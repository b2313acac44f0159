#pragma once

#include <cstdint>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

enum class Activity : std::uint8_t { Operation, Send, Receive, Add, Wait };

/// One interval of a trace. Times count from the start of the timed part, on the task's own host.
struct Span {
  Activity activity = Activity::Operation;
  std::int64_t begin_ns = 0;
  std::int64_t end_ns = 0;
  std::uint64_t amount = 0;  ///< Bytes, or an operation's number.
  PSBENCH_FIELDS(activity, begin_ns, end_ns, amount)
};

struct LinkTrace {
  std::vector<Span> spans;
  std::uint64_t dropped = 0;
  PSBENCH_FIELDS(spans, dropped)
};

/// Records what one end of a link does. While it is off, it reads no clock and costs one branch.
class Timeline {
 public:
  Timeline(const transport::Waiter& waiter, std::size_t capacity)
      : waiter_(waiter), capacity_(capacity) {
    trace_.spans.reserve(capacity);
  }

  void switch_on(transport::Clock::time_point start) {
    on_ = true;
    start_ = start;
  }
  void switch_off() { on_ = false; }
  [[nodiscard]] bool is_on() const { return on_; }

  /// Calls work(), which returns the span's amount. All waits within a transfer are recorded as one
  /// span at the transfer's start.
  template <class Work>
  void record(Activity activity, Work work) {
    const bool on = on_;
    const transport::Clock::duration waited_before = waiter_.waited();
    const std::int64_t begin = on ? now() : 0;
    const std::uint64_t amount = work();
    if (on) end_span({activity, begin, now(), amount}, waiter_.waited() - waited_before);
  }

  [[nodiscard]] const LinkTrace& trace() const { return trace_; }

 private:
  [[nodiscard]] std::int64_t now() const {
    return std::chrono::nanoseconds(transport::Clock::now() - start_).count();
  }

  [[gnu::noinline]] void end_span(const Span& span, std::chrono::nanoseconds waited) {
    add(span);
    if (waited.count() > 0 &&
        (span.activity == Activity::Send || span.activity == Activity::Receive))
      add({Activity::Wait, span.begin_ns, span.begin_ns + waited.count()});
  }

  void add(const Span& span) {
    if (trace_.spans.size() < capacity_) {
      trace_.spans.push_back(span);
    } else {
      ++trace_.dropped;
    }
  }

  const transport::Waiter& waiter_;
  std::size_t capacity_;
  bool on_ = false;
  transport::Clock::time_point start_;
  LinkTrace trace_;
};

}  // namespace psbench::bench
