// Lets several links take turns on one thread. A link sleeps only through sleep_on(), and the
// thread's other links run meanwhile.
#pragma once

#include <poll.h>

#include <chrono>
#include <span>

namespace psbench::transport {

/// Runs one thread's links. Call it through the free functions below.
class Scheduler {
 public:
  [[nodiscard]] virtual bool shares_thread() const = 0;
  virtual void let_others_run() = 0;
  virtual void take_turns() = 0;
  /// Whether another link has ended its turn with work left to do.
  [[nodiscard]] virtual bool others_have_work() const = 0;
  virtual void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) = 0;
  virtual void wake_sleepers_on(int fd) = 0;

 protected:
  ~Scheduler() = default;
};

/// Gives the calling thread's scheduler, or null.
using SchedulerLookup = Scheduler* (*)();

/// Each module has its own copy of this library, so the program hands it the lookup function.
void set_scheduler_lookup(SchedulerLookup lookup);

/// The calling thread's scheduler, which the program's lookup function returns.
Scheduler*& thread_scheduler();

/// Whether other links depend on the calling thread, which must then not block.
bool shares_thread();

/// Yields to the thread's other links, if there are any.
void let_others_run();

/// Yields likewise, but only once this link has had the thread for a while. A link calls it between
/// the messages of a run, since it may have no other reason to wait.
void take_turns();

/// Yields to the thread's other links, and then to other threads unless one of those links has
/// work.
void yield_core();

/// Waits as poll() does, but may return early. With a limit of zero it does not block.
void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit);

/// Wakes this thread's other links that sleep on the descriptor. Call it after consuming an event
/// on a descriptor that they share.
void wake_sleepers_on(int fd);

/// Calls ppoll(), and ignores EINTR.
void block_on(std::span<pollfd> watched, std::chrono::nanoseconds limit);

}  // namespace psbench::transport
