#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "psbench/bench/control/command_queue.h"
#include "psbench/bench/control/task_counters.h"
#include "psbench/bench/engine/task.h"

namespace psbench::bench {

/// Accompanies a task's timed part, if that ends by the clock. On a thread of its own, it sends the
/// intervals' samples, takes the order to stop, and agrees on the last round with the other tasks.
class RunMonitor {
 public:
  RunMonitor(const Job& job, TaskId id, Task& task, TaskCounters& counters, Channel& agent,
             CommandQueue& commands, Clock::time_point start);

  /// Call it once the task has run. It may throw as CommandQueue::expect() does.
  void finish();

 private:
  void watch(const std::stop_token& stop);
  [[nodiscard]] Clock::time_point next_sample_time() const;
  [[nodiscard]] Clock::time_point last_rtt_time() const;
  void send_sample(bool is_last);
  [[nodiscard]] Clock::time_point proposal_time() const;
  void propose();

  const Job& job_;
  TaskId id_;
  Task& task_;
  TaskCounters& counters_;
  Channel& agent_;
  CommandQueue& commands_;
  Clock::time_point start_;

  enum class Agreement : std::uint8_t { Open, Proposed, Settled };
  Agreement agreement_;

  std::uint64_t intervals_ = 0;
  std::uint64_t delivered_bytes_;
  std::uint64_t bytes_per_round_;
  TcpSample sockets_;
  std::optional<TcpSample> sockets_near_end_;
  std::jthread thread_;
};

}  // namespace psbench::bench
