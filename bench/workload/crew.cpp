#include "psbench/bench/workload/crew.h"

#include <fmt/format.h>

#include <utility>

namespace psbench::bench {

Crew::Crew(std::size_t size, std::function<void()> abandon) : abandon_(std::move(abandon)) {
  try {
    for (std::uint32_t index = 0; index < size; ++index)
      threads_.emplace_back(&Crew::serve, this, index);
  } catch (const std::system_error& error) {
    dismiss();
    throw std::runtime_error(fmt::format(
        "cannot start {} threads: {}; raise `ulimit -u` or use fewer tasks", size, error.what()));
  }
}

Crew::~Crew() { dismiss(); }

void Crew::dismiss() {
  {
    const std::lock_guard lock(mutex_);
    step_ = nullptr;
    ++steps_posted_;
  }
  step_posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Crew::run(const std::function<void(std::uint32_t)>& step) {
  std::unique_lock lock(mutex_);
  step_ = &step;
  ++steps_posted_;
  busy_ = threads_.size();
  step_posted_.notify_all();
  step_done_.wait(lock, [this] { return busy_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Crew::serve(std::uint32_t index) {
  std::unique_lock lock(mutex_);
  for (std::uint64_t seen = 0;; ++seen) {
    step_posted_.wait(lock, [&] { return steps_posted_ > seen; });
    const auto* step = step_;
    if (step == nullptr) return;
    lock.unlock();
    try {
      (*step)(index);
      lock.lock();
    } catch (const std::exception&) {
      lock.lock();
      if (!failure_) failure_ = std::current_exception();
      abandon_();
    }
    if (--busy_ == 0) step_done_.notify_one();
  }
}

}  // namespace psbench::bench
