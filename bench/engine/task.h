#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "psbench/bench/engine/link_runner.h"
#include "psbench/bench/engine/measurement.h"
#include "psbench/bench/engine/thread_pool.h"
#include "psbench/results/format/counters.h"

namespace psbench::bench {

/// This fact gives the most chunks that a task sent in one call. It is set if batching applies.
constexpr const char* kBatchFact = "batch";

/// What a task runs on. All of it must outlive the task.
struct TaskResources {
  /// There is one for each NIC, and stream s uses endpoint s modulo their number.
  const std::vector<std::unique_ptr<transport::Endpoint>>& endpoints;
  kernels::Kernels& kernels;
  std::deque<transport::Waiter>& waiters;  ///< One for each link.
  /// There is at most one thread per link, and exactly one unless the transport is cooperative.
  std::uint32_t threads = 1;
  bool cooperative = false;
  bool on_gpu = false;
};

/// Runs one task's part of any pattern, with its links distributed over a few threads. Call the
/// phases in the order given here, each only after every task has ended the previous one.
class Task {
 public:
  Task(Workload workload, TaskId id, const TaskResources& resources);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  /// Runs something on every thread, such as binding it.
  void on_each_thread(const std::function<void(std::uint32_t)>& work) { pool_.run(work); }

  /// Allocates and fills the tensors, and returns the links' addresses.
  std::vector<std::string> prepare();
  void connect_and_warm_up(const std::vector<std::string>& peer_addresses);
  /// Returns the time at which to start. With several agents, a barrier over the links replaces the
  /// time that was ordered.
  transport::Clock::time_point agree_on_start(transport::Clock::time_point ordered);
  void run(transport::Clock::time_point start);
  void verify();
  /// Prepares another run of `iters` operations. Call it after verify().
  void rewind(std::uint64_t iters);

  [[nodiscard]] bool must_agree_on_end() const { return state_.must_agree_on_end; }
  /// Another thread may use these two during run().
  [[nodiscard]] TimeLimit& limit() { return limit_; }
  [[nodiscard]] std::uint64_t delivered_bytes() const;

  [[nodiscard]] Measurement measurement() const;
  [[nodiscard]] bool listens() const;
  [[nodiscard]] transport::Facts facts() const;
  /// Returns the links' counters so far.
  [[nodiscard]] results::Counters counters() const;
  [[nodiscard]] std::vector<const transport::Region*> regions() const;

  void disconnect();

 private:
  struct Thread {
    std::vector<std::uint32_t> links;
    std::unique_ptr<FibreScheduler> scheduler;
    transport::Clock::duration cpu_before_start{};
  };

  /// Calls work(thread, link) in each link's fibre. The first failure cancels the other links, and
  /// is rethrown once they have all stopped.
  void on_each_link(const std::function<void(Thread&, std::uint32_t)>& work);
  /// Only links of one stream share a buffer, so a buffer is used on one endpoint alone.
  [[nodiscard]] transport::Endpoint& endpoint_of(std::uint32_t link) const {
    return *resources_.endpoints[plan_.links[link].stream % resources_.endpoints.size()];
  }
  void allocate_buffers();
  void make_runner(Thread& thread, std::uint32_t link);

  TimeLimit limit_;
  Workload workload_;
  TaskResources resources_;
  std::unique_ptr<Pattern> pattern_;
  TaskPlan plan_;
  std::vector<std::unique_ptr<transport::Region>> buffers_;
  TaskState state_;
  std::vector<Thread> threads_;
  // The runners are destroyed before the buffers, which their links use.
  std::vector<std::unique_ptr<LinkRunner>> runners_;
  transport::Clock::duration cpu_time_{};
  ThreadPool pool_;
};

}  // namespace psbench::bench
