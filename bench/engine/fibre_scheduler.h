#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Runs several blocking bodies on one thread, each on a stack of its own. They take turns wherever
/// one waits, so a link stays straight-line code. A lone body runs on the thread's own stack.
class FibreScheduler final : public transport::Scheduler {
  struct Fibre;

 public:
  /// While it lives, any thread can end the sleeps of the fibre that made it.
  class Waker {
   public:
    /// No sleep lasts past the alarm.
    explicit Waker(FibreScheduler& scheduler,
                   transport::Clock::time_point alarm = transport::Clock::time_point::max());
    Waker(const Waker&) = delete;
    Waker& operator=(const Waker&) = delete;
    ~Waker();

    /// Ends the present sleep, or else the next.
    void wake() const;

   private:
    FibreScheduler& scheduler_;
    Fibre& fibre_;
  };

  explicit FibreScheduler(std::size_t fibres);
  FibreScheduler(const FibreScheduler&) = delete;
  FibreScheduler& operator=(const FibreScheduler&) = delete;
  ~FibreScheduler();

  /// Calls body(index) in every fibre, and returns when all have. The body must not throw.
  void run(const std::function<void(std::size_t)>& body);

  [[nodiscard]] bool shares_thread() const override { return fibres_.size() > 1; }
  void let_others_run() override;
  void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) override;
  void wake_sleepers_on(int fd) override;

 private:
  void run_fibres(const std::function<void(std::size_t)>& body);
  void wake_sleepers();
  void poll_sleepers(bool may_block);
  /// True if there were any.
  bool take_wake_ups();
  void take_wake_up(Fibre& fibre);
  void make_runnable(Fibre& fibre);

  std::vector<std::unique_ptr<Fibre>> fibres_;
  Fibre* current_ = nullptr;
  std::size_t unfinished_ = 0;
  std::size_t sleepers_ = 0;
  std::size_t wakers_ = 0;
  std::vector<pollfd> watched_;
  transport::Clock::time_point next_poll_;
  transport::FileDescriptor doorbell_;
  std::atomic<bool> blocked_ = false;
};

}  // namespace psbench::bench
