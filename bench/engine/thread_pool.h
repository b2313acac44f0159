#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace psbench::bench {

/// Threads that last from set-up to teardown, and so keep their binding and their caches.
class ThreadPool {
 public:
  explicit ThreadPool(std::size_t size);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Calls work(index) on every thread and waits for all. Rethrows the first failure.
  void run(const std::function<void(std::uint32_t)>& work);

 private:
  void serve(std::uint32_t index);
  void stop();

  std::mutex mutex_;
  std::condition_variable work_posted_;
  std::condition_variable work_done_;
  const std::function<void(std::uint32_t)>* work_ = nullptr;  // Null stops the threads.
  std::uint64_t posted_count_ = 0;
  std::size_t busy_ = 0;
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace psbench::bench
