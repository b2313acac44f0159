// Lets several links take turns on one thread. A link sleeps only through sleep_on(), and the
// thread's other links run meanwhile.
#pragma once

#include <poll.h>

#include <chrono>
#include <span>

namespace psbench::transport {

/// Runs one thread's links. The functions below are the way to call it.
class Scheduler {
 public:
  [[nodiscard]] virtual bool shares_thread() const = 0;
  virtual void let_others_run() = 0;
  virtual void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) = 0;
  virtual void wake_sleepers_on(int fd) = 0;

 protected:
  ~Scheduler() = default;
};

/// Gives the calling thread's scheduler, or null.
using SchedulerLookup = Scheduler* (*)();

/// Each module has its own copy of this library, which the program tells where to look.
void set_scheduler_lookup(SchedulerLookup lookup);

/// The program's own answer to the lookup, for the calling thread.
Scheduler*& thread_scheduler();

/// Whether other links depend on the calling thread, which must then not block.
bool shares_thread();

/// Gives them a turn, if there are any.
void let_others_run();

/// As poll() does, but it may return early. A limit of zero only looks.
void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit);

/// Ends the sleep of this thread's other links that watch the descriptor. For one that they share,
/// and whose event the caller has taken.
void wake_sleepers_on(int fd);

/// ppoll(), for which a signal is no error.
void block_on(std::span<pollfd> watched, std::chrono::nanoseconds limit);

}  // namespace psbench::transport
