#pragma once

#include <atomic>
#include <bit>
#include <memory>
#include <vector>

#include "psbench/bench/engine/arrival_schedule.h"
#include "psbench/bench/engine/counter.h"
#include "psbench/bench/engine/link_io.h"
#include "psbench/bench/engine/progress_curve.h"
#include "psbench/bench/engine/tensor.h"
#include "psbench/bench/engine/time_limit.h"
#include "psbench/bench/engine/timeline.h"
#include "psbench/bench/engine/verifier.h"
#include "psbench/bench/patterns/pattern.h"
#include "psbench/results/analysis/histogram.h"
#include "psbench/transport/traits.h"

namespace psbench::bench {

/// The start times of a link's operations in flight. The link that sees them finish reads these.
class StartTimes {
 public:
  explicit StartTimes(std::size_t in_flight) : times_(std::bit_ceil(in_flight)) {}

  void set(std::uint64_t round, transport::CycleClock::Time time) {
    times_[round & (times_.size() - 1)].store(time, std::memory_order_relaxed);
  }
  [[nodiscard]] transport::CycleClock::Time of(std::uint64_t round) const {
    return times_[round & (times_.size() - 1)].load(std::memory_order_relaxed);
  }

 private:
  // Each entry has its own cache line, since each link's thread writes one in every operation.
  struct alignas(64) Time : std::atomic<transport::CycleClock::Time> {};

  std::vector<Time> times_;
};

/// The last round of a timed part that has a time limit. It is UINT64_MAX until it is known.
struct LastRound {
  std::atomic<std::uint64_t> round = UINT64_MAX;
};

/// What the links of one task have in common.
struct TaskState {
  const Workload& workload;
  const Pattern& pattern;
  kernels::Kernels& kernels;
  bool on_gpu = false;
  bool cooperative = false;  ///< This is copied from the transport's traits.
  std::vector<std::unique_ptr<Tensor>> tensors;
  std::vector<Counter> counters;
  std::vector<StartTimes> starts;      ///< One entry per link.
  std::vector<LastRound> last_rounds;  ///< One entry per pipeline.
  TimeLimit& limit;
  bool must_agree_on_end = false;
};

/// What one link's timed rounds took.
struct LinkTotals {
  transport::Clock::duration elapsed{};  ///< The time since the common start.
  transport::Clock::duration working{};  ///< The time in which the link ran, not waiting.
  transport::Clock::duration adding{};   ///< Adding and verifying both count within `working`.
  transport::Clock::duration verifying{};
  /// The time in which the link waited to send, to receive or for an acknowledgement.
  transport::Clock::duration blocked{};
  LinkIo::Received received;
  std::uint64_t rounds = 0;
  std::optional<ProgressCurve> progress;
  results::Histogram latency;
  /// In an open loop, this holds how long after each operation was due the link woke up for it. An
  /// operation that waits behind others is the path's delay, and so does not count here.
  results::Histogram lateness;
  /// The lowest latency in the last quarter of an open loop. It shows a queue that never drained.
  transport::Clock::duration least_final_latency = transport::Clock::duration::max();
  /// Whether the operations of that quarter ended at a lower rate than the offered one.
  bool fell_behind = false;
  std::vector<transport::Clock::duration> counted;  ///< The totals of step::CountTime.
};

/// Carries out one link's program. Its methods must run in a fibre of its scheduler.
class LinkRunner {
 public:
  /// `spans` is the capacity of the timeline. With `copies_payloads`, the link has no inbox, so the
  /// runner borrows each payload and copies it to its destination.
  LinkRunner(TaskState& task, std::uint32_t index, const LinkPlan& plan, Program program,
             bool copies_payloads, std::unique_ptr<transport::Link> link, transport::Waiter& waiter,
             FibreScheduler& scheduler, std::size_t spans);

  /// fill() and refill() also discard the latencies recorded so far.
  void fill() { prepare(program_.fill, 0); }
  void refill() { prepare(program_.refill, task_.workload.warmup()); }
  void warm_up();
  void run_timed(transport::Clock::time_point start);
  void verify();

  [[nodiscard]] transport::Link& link() const { return io_.link(); }
  [[nodiscard]] std::size_t largest_batch() const { return io_.largest_batch(); }
  [[nodiscard]] std::uint64_t delivered_bytes() const { return io_.delivered_bytes(); }
  [[nodiscard]] const LinkTotals& totals() const { return totals_; }
  [[nodiscard]] const LinkTrace& trace() const { return timeline_.trace(); }

 private:
  void prepare(const Steps& steps, std::uint64_t round);
  void run(const Steps& steps, std::uint64_t round);
  /// Returns the round after the last.
  std::uint64_t run_rounds(transport::Clock::time_point start);
  [[nodiscard]] bool may_begin(std::uint64_t round);
  [[nodiscard]] std::size_t progress_points() const;

  void take(const step::Generate& generate);
  void take(const step::Send& send);
  void take(const step::Land& land);
  void take(const step::Add& add);
  void take(const step::Copy& copy);
  void take(const step::Snapshot& snapshot);
  void take(const step::SendChecksum& send);
  void take(const step::CompareChecksum& compare);
  void take(const step::Signal& signal);
  void take(const step::Await& await);
  void take(const step::Post& post);
  void take(const step::Wait& wait);
  void take(const step::Raise& raise);
  void take(const step::Reach& reach);
  void take(const step::Fill& fill);
  void take(const step::Stamp& stamp);
  void take(const step::StampPart& stamp);
  void take(const step::Unstamp& unstamp);
  void take(const step::SpotCheck& check);
  void take(const step::Verify& verify);
  void take(const step::Pause& pause);
  void take(const step::Conclude& conclude);
  void take(const step::Start& start);
  void take(const step::Pace& pace);
  void take(const step::Finish& finish);
  void take(const step::CountTime& count);

  template <class Done, class Arrange>
  void idle_until(Done done, Arrange arrange_waking);
  void wait_for(Counter& counter, std::uint64_t target);
  void sleep_until(transport::CycleClock::Time time);
  void end_transfer() const;
  [[nodiscard]] transport::CycleClock::Time now() const { return waiter_.clock().now(); }
  [[nodiscard]] Tensor& tensor(std::uint32_t index) const { return *task_.tensors[index]; }

  TaskState& task_;
  std::uint32_t index_;
  Program program_;
  bool moves_during_waits_;
  bool flushes_each_transfer_;
  transport::Waiter& waiter_;
  FibreScheduler& scheduler_;
  Timeline timeline_;
  Verifier verifier_;
  bool copies_payloads_;
  bool receives_;

  std::atomic<std::uint64_t>& last_round_;
  LinkIo io_;
  transport::CycleClock::Time start_;
  std::unique_ptr<ArrivalSchedule> arrivals_;
  transport::CycleClock::Time first_final_end_;  // When first_final_round_ ended.
  transport::CycleClock::Time woke_;  // When the link last finished waiting for an arrival.
  transport::CycleClock::Time counted_until_;
  std::uint64_t first_final_round_ = UINT64_MAX;  // It is set when an open loop begins.
  StepRange timed_rounds_;
  std::uint64_t round_ = 0;
  transport::Clock::duration idle_{};  // The time spent waiting with nothing to send or receive.
  LinkTotals totals_;
};

}  // namespace psbench::bench
