#pragma once

#include <atomic>
#include <bit>
#include <memory>
#include <vector>

#include "psbench/bench/engine/counter.h"
#include "psbench/bench/engine/link_io.h"
#include "psbench/bench/engine/tensor.h"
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
  results::Histogram latency;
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
  [[nodiscard]] const LinkTotals& totals() const { return totals_; }
  [[nodiscard]] const LinkTrace& trace() const { return timeline_.trace(); }

 private:
  void prepare(const Steps& steps, std::uint64_t round);
  void run(const Steps& steps, std::uint64_t round);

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
  void take(const step::Fill& fill);
  void take(const step::Stamp& stamp);
  void take(const step::SpotCheck& check);
  void take(const step::Verify& verify);
  void take(const step::Pause& pause);
  void take(const step::Conclude& conclude);
  void take(const step::Start& start);
  void take(const step::Finish& finish);

  template <class Done, class Arrange>
  void idle_until(Done done, Arrange arrange_waking);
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

  std::atomic<std::uint64_t>& last_round_;
  LinkIo io_;
  transport::Clock::time_point deadline_ = transport::Clock::time_point::max();
  StepRange timed_rounds_;
  std::uint64_t round_ = 0;
  transport::Clock::duration idle_{};  // The time spent waiting with nothing to send or receive.
  LinkTotals totals_;
};

}  // namespace psbench::bench
