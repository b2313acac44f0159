#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "psbench/bench/workload/crew.h"
#include "psbench/bench/workload/lane.h"
#include "psbench/results/histogram.h"
#include "psbench/transport/transport.h"

namespace psbench::bench {

/// What a task's timed rounds took. Seconds are summed over its threads.
struct Measurement {
  std::vector<double> link_seconds;  ///< From the common start to each link's last operation.
  double adding_seconds = 0;
  double waiting_seconds = 0;
  double cpu_seconds = 0;
  std::uint64_t received_bytes = 0;
  results::Histogram::Sparse latency;
  std::vector<ThreadTrace> traces;  ///< One for each link, if any steps were traced.
  PSBENCH_FIELDS(link_seconds, adding_seconds, waiting_seconds, cpu_seconds, received_bytes,
                 latency, traces)
};

/// A server or a worker: a thread and a lane for each of its links.
/// The steps are called in the order given here, each once every task has done the one before.
class Task {
 public:
  /// The waiters, one for each link, and the endpoint and kernels must outlive the task.
  Task(const Workload& workload, TaskId id, transport::Endpoint& endpoint,
       kernels::Kernels& kernels, std::deque<transport::Waiter>& waiters);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  ~Task();

  /// Runs something on every thread, such as binding it.
  void on_each_thread(const std::function<void(std::uint32_t)>& step) { crew_.run(step); }

  /// Allocates and fills the tensors, and returns the links' addresses.
  std::vector<std::string> prepare();
  void connect_and_warm_up(const std::vector<std::string>& peer_addresses);
  void run(transport::Clock::time_point start);
  void verify();
  /// After verify(): makes ready for another run, of this many operations.
  void rewind(std::uint64_t iters);

  [[nodiscard]] Measurement measurement() const;
  [[nodiscard]] transport::Facts facts() const;
  [[nodiscard]] std::vector<const transport::Region*> regions() const;

  void disconnect();

 private:
  struct Thread;

  LaneParts parts_for(std::uint32_t link);

  Workload workload_;
  TaskId id_;
  transport::Endpoint& endpoint_;
  kernels::Kernels& kernels_;
  std::deque<transport::Waiter>& waiters_;
  std::vector<Thread> threads_;
  transport::Clock::duration cpu_time_{};
  Barrier lanes_;
  Crew crew_;
};

}  // namespace psbench::bench
