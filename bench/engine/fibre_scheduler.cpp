#include "psbench/bench/engine/fibre_scheduler.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <boost/context/fiber.hpp>

#include "psbench/bench/engine/fibre_stack.h"

namespace psbench::bench {

using transport::Clock;

struct FibreScheduler::Fibre {
  enum class State : std::uint8_t { Runnable, Sleeping, Finished };

  std::unique_ptr<FibreStack> stack;
  // Holds the fibre's context while the scheduler runs, and the scheduler's while the fibre runs.
  boost::context::fiber suspended;
  State state = State::Finished;
  std::span<pollfd> watched;
  Clock::time_point deadline;
  Clock::time_point alarm = Clock::time_point::max();
  transport::CycleClock::Time turn_began;
  Clock::duration yielded{};
  std::atomic<bool> woken = false;
};

FibreScheduler::Waker::Waker(FibreScheduler& scheduler, Clock::time_point alarm)
    : scheduler_(scheduler), fibre_(*scheduler.current_) {
  ++scheduler_.wakers_;
  fibre_.alarm = alarm;
}

FibreScheduler::Waker::~Waker() {
  --scheduler_.wakers_;
  fibre_.alarm = Clock::time_point::max();
  fibre_.woken.store(false, std::memory_order_relaxed);
}

// This sets `woken` and then reads `blocked_`, and the scheduler does the reverse, so no wake-up is
// lost.
void FibreScheduler::Waker::wake() const {
  fibre_.woken = true;
  if (scheduler_.blocked_ && scheduler_.blocked_.exchange(false))
    ::eventfd_write(scheduler_.doorbell_.get(), 1);
}

FibreScheduler::FibreScheduler(std::size_t fibres)
    : fibres_(fibres),
      doorbell_(transport::check_errno(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")) {
  for (std::unique_ptr<Fibre>& fibre : fibres_) {
    fibre = std::make_unique<Fibre>();
    if (fibres > 1) fibre->stack = std::make_unique<FibreStack>();
  }
}

FibreScheduler::~FibreScheduler() = default;

void FibreScheduler::run(const std::function<void(std::size_t)>& body) {
  transport::thread_scheduler() = this;
  unfinished_ = fibres_.size();
  if (shares_thread()) {
    run_fibres(body);
  } else {
    current_ = fibres_.front().get();
    body(0);
  }
  transport::thread_scheduler() = nullptr;
}

void FibreScheduler::run_fibres(const std::function<void(std::size_t)>& body) {
  for (std::size_t index = 0; index < fibres_.size(); ++index) {
    Fibre& fibre = *fibres_[index];
    const auto live = [&, index](boost::context::fiber&& scheduler) {
      fibre.suspended = std::move(scheduler);
      body(index);
      fibre.state = Fibre::State::Finished;
      --unfinished_;
      return std::move(fibre.suspended);
    };
    fibre.state = Fibre::State::Runnable;
    fibre.stack->visit([&] { fibre.suspended = {std::allocator_arg, fibre.stack->lend(), live}; });
  }
  while (unfinished_ > 0) {
    for (const std::unique_ptr<Fibre>& fibre : fibres_) {
      take_wake_up(*fibre);  // The previous fibre may just have woken this one.
      if (fibre->state != Fibre::State::Runnable) continue;
      current_ = fibre.get();
      fibre->stack->visit([&] { fibre->suspended = std::move(fibre->suspended).resume(); });
    }
    wake_sleepers();
  }
}

void FibreScheduler::let_others_run() {
  if (!shares_thread()) return;
  Fibre& fibre = *current_;
  fibre.suspended = std::move(fibre.suspended).resume();
}

void FibreScheduler::take_turns() {
  // A turn of every other fibre costs about a hundredth of this, if they only poll.
  constexpr std::chrono::microseconds kTurn{25};
  if (shares_thread() && clock_.now() - current_->turn_began >= kTurn) end_turn();
}

void FibreScheduler::end_turn() {
  Fibre& fibre = *current_;
  const transport::CycleClock::Time start = clock_.now();
  ++awaiting_turn_;
  let_others_run();
  --awaiting_turn_;
  fibre.turn_began = clock_.now();
  fibre.yielded += fibre.turn_began - start;
}

Clock::duration FibreScheduler::yielded() const { return current_->yielded; }

void FibreScheduler::sleep_on(std::span<pollfd> watched, std::chrono::nanoseconds limit) {
  if (!shares_thread() && wakers_ == 0) return transport::block_on(watched, limit);
  Fibre& fibre = *current_;
  for (pollfd& each : watched) each.revents = 0;
  fibre.watched = watched;
  fibre.deadline = std::min(Clock::now() + limit, fibre.alarm);
  fibre.state = Fibre::State::Sleeping;
  ++sleepers_;
  let_others_run();
  // A lone fibre has no scheduler loop, so it polls for itself.
  while (fibre.state == Fibre::State::Sleeping) wake_sleepers();
}

void FibreScheduler::wake_sleepers_on(int fd) {
  const auto is_it = [fd](const pollfd& each) { return each.fd == fd; };
  for (std::size_t i = 0; sleepers_ > 0 && i < fibres_.size(); ++i) {
    Fibre& fibre = *fibres_[i];
    if (fibre.state == Fibre::State::Sleeping &&
        std::any_of(fibre.watched.begin(), fibre.watched.end(), is_it))
      make_runnable(fibre);
  }
}

void FibreScheduler::wake_sleepers() {
  if (sleepers_ == 0) return;
  take_wake_ups();
  if (sleepers_ == unfinished_) return poll_sleepers(true);
  if (sleepers_ > 0 && clock_.now() >= next_poll_) poll_sleepers(false);
}

void FibreScheduler::poll_sleepers(bool may_block) {
  // Polling one descriptor takes about a tenth of this, which bounds the cost to a busy thread.
  constexpr std::chrono::nanoseconds kPollIntervalPerFd{500};
  watched_.clear();
  Clock::time_point deadline = Clock::time_point::max();
  for (const std::unique_ptr<Fibre>& fibre : fibres_) {
    if (fibre->state != Fibre::State::Sleeping) continue;
    watched_.insert(watched_.end(), fibre->watched.begin(), fibre->watched.end());
    deadline = std::min(deadline, fibre->deadline);
  }
  const bool listens = may_block && wakers_ > 0;
  if (listens) {
    watched_.push_back({doorbell_.get(), POLLIN, 0});
    blocked_ = true;
    if (take_wake_ups()) {
      blocked_ = false;
      return;
    }
  }
  if (may_block) {
    transport::block_on(watched_, std::max(deadline - Clock::now(), Clock::duration{}));
  } else if (!watched_.empty()) {
    transport::block_on(watched_, {});
  }
  if (listens) {
    blocked_ = false;
    if (eventfd_t rings = 0; watched_.back().revents != 0) ::eventfd_read(doorbell_.get(), &rings);
  }

  const Clock::time_point now = Clock::now();
  next_poll_ = clock_.now() + kPollIntervalPerFd * watched_.size();
  auto result = watched_.begin();
  for (const std::unique_ptr<Fibre>& fibre : fibres_) {
    if (fibre->state != Fibre::State::Sleeping) continue;
    bool due = now >= fibre->deadline;
    for (pollfd& each : fibre->watched) {
      each.revents = result++->revents;
      due = due || each.revents != 0;
    }
    if (due) make_runnable(*fibre);
  }
}

bool FibreScheduler::take_wake_ups() {
  const std::size_t before = sleepers_;
  for (std::size_t i = 0; wakers_ > 0 && i < fibres_.size(); ++i) take_wake_up(*fibres_[i]);
  return sleepers_ < before;
}

void FibreScheduler::take_wake_up(Fibre& fibre) {
  if (fibre.state == Fibre::State::Sleeping && fibre.woken && fibre.woken.exchange(false))
    make_runnable(fibre);
}

void FibreScheduler::make_runnable(Fibre& fibre) {
  fibre.state = Fibre::State::Runnable;
  --sleepers_;
}

}  // namespace psbench::bench
