#include "psbench/transport/scheduler.h"

#include <sched.h>

#include <atomic>

#include "psbench/transport/error.h"

namespace psbench::transport {
namespace {

std::atomic<SchedulerLookup> scheduler_lookup = +[] { return thread_scheduler(); };

Scheduler* current_scheduler() { return scheduler_lookup.load(std::memory_order_relaxed)(); }

}  // namespace

void set_scheduler_lookup(SchedulerLookup lookup) { scheduler_lookup = lookup; }

Scheduler*& thread_scheduler() {
  thread_local Scheduler* scheduler = nullptr;
  return scheduler;
}

bool shares_thread() {
  const Scheduler* scheduler = current_scheduler();
  return scheduler != nullptr && scheduler->shares_thread();
}

void let_others_run() {
  if (Scheduler* scheduler = current_scheduler()) scheduler->let_others_run();
}

void take_turns() {
  if (Scheduler* scheduler = current_scheduler()) scheduler->take_turns();
}

void yield_core() {
  let_others_run();
  const Scheduler* scheduler = current_scheduler();
  if (scheduler == nullptr || !scheduler->others_have_work()) ::sched_yield();
}

void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) {
  Scheduler* scheduler = limit.count() > 0 ? current_scheduler() : nullptr;
  if (scheduler != nullptr) return scheduler->sleep_on(watched, limit);
  block_on(watched, limit);
}

void wake_sleepers_on(int fd) {
  if (Scheduler* scheduler = current_scheduler()) scheduler->wake_sleepers_on(fd);
}

void block_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  const timespec time{.tv_sec = limit.count() / kSecond, .tv_nsec = limit.count() % kSecond};
  if (::ppoll(watched.data(), watched.size(), &time, nullptr) < 0 && errno != EINTR)
    check_errno(-1, "poll");
}

}  // namespace psbench::transport
