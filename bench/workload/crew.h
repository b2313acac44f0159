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
class Crew {
 public:
  /// `abandon` is called when a step first fails, and must make the other threads give up.
  Crew(std::size_t size, std::function<void()> abandon);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Calls step(index) on every thread and waits for all. Rethrows the first failure.
  void run(const std::function<void(std::uint32_t)>& step);

 private:
  void serve(std::uint32_t index);
  void dismiss();

  std::function<void()> abandon_;
  std::mutex mutex_;
  std::condition_variable step_posted_;
  std::condition_variable step_done_;
  const std::function<void(std::uint32_t)>* step_ = nullptr;  // Null dismisses the threads.
  std::uint64_t steps_posted_ = 0;
  std::size_t busy_ = 0;
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace psbench::bench
