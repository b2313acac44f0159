#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Runs several blocking functions on one thread, each on its own stack. It switches whenever one
/// waits, so a link's code stays sequential. A single function runs on the thread's own stack.
class FibreScheduler final : public transport::Scheduler {
  struct Fibre;

 public:
  /// While a Waker exists, any thread can use it to wake the fibre that created it.
  class Waker {
   public:
    /// The fibre never sleeps past `alarm`.
    explicit Waker(FibreScheduler& scheduler,
                   transport::Clock::time_point alarm = transport::Clock::time_point::max());
    Waker(const Waker&) = delete;
    Waker& operator=(const Waker&) = delete;
    ~Waker();

    /// Ends the fibre's current sleep or, if it is awake, its next one.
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
  void take_turns() override;
  [[nodiscard]] bool others_have_work() const override { return awaiting_turn_ > 0; }
  /// Yields although the calling fibre has work, and adds the time that it loses to its yielded().
  void end_turn();
  [[nodiscard]] transport::Clock::duration yielded() const;
  void sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) override;
  void wake_sleepers_on(int fd) override;

 private:
  void run_fibres(const std::function<void(std::size_t)>& body);
  void wake_sleepers();
  void poll_sleepers(bool may_block);
  /// Makes the woken fibres runnable, and returns true if there were any.
  bool take_wake_ups();
  void take_wake_up(Fibre& fibre);
  void make_runnable(Fibre& fibre);

  transport::CycleClock clock_;
  std::vector<std::unique_ptr<Fibre>> fibres_;
  Fibre* current_ = nullptr;
  std::size_t unfinished_ = 0;
  std::size_t awaiting_turn_ = 0;
  std::size_t sleepers_ = 0;
  std::size_t wakers_ = 0;
  std::vector<pollfd> watched_;
  transport::CycleClock::Time next_poll_;
  transport::FileDescriptor doorbell_;
  std::atomic<bool> blocked_ = false;
};

}  // namespace psbench::bench
