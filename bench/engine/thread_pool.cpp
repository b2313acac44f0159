#include "psbench/bench/engine/thread_pool.h"

#include <fmt/format.h>

#include <utility>

namespace psbench::bench {

ThreadPool::ThreadPool(std::size_t size) {
  try {
    for (std::uint32_t index = 0; index < size; ++index)
      threads_.emplace_back(&ThreadPool::serve, this, index);
  } catch (const std::system_error& error) {
    stop();
    throw std::runtime_error(fmt::format(
        "cannot start {} threads: {}; raise `ulimit -u` or lower --threads", size, error.what()));
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const std::scoped_lock lock(mutex_);
    work_ = nullptr;
    ++posted_count_;
  }
  work_posted_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(const std::function<void(std::uint32_t)>& work) {
  std::unique_lock lock(mutex_);
  work_ = &work;
  ++posted_count_;
  busy_ = threads_.size();
  work_posted_.notify_all();
  work_done_.wait(lock, [this] { return busy_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(std::uint32_t index) {
  std::unique_lock lock(mutex_);
  for (std::uint64_t seen = 0;; ++seen) {
    work_posted_.wait(lock, [&] { return posted_count_ > seen; });
    const auto* work = work_;
    if (work == nullptr) return;
    lock.unlock();
    try {
      (*work)(index);
      lock.lock();
    } catch (const std::exception&) {
      lock.lock();
      if (!failure_) failure_ = std::current_exception();
    }
    if (--busy_ == 0) work_done_.notify_one();
  }
}

}  // namespace psbench::bench
