#pragma once

#include <functional>
#include <future>
#include <thread>

#include "psbench/transport/waiter.h"

namespace psbench::bench {

/// Calls a function at intervals, on a thread of its own, for as long as this object lives.
class Ticker {
 public:
  Ticker(transport::Clock::duration interval, std::function<void()> tick)
      : thread_([interval, tick = std::move(tick), stopped = stop_.get_future()] {
          while (stopped.wait_for(interval) == std::future_status::timeout) tick();
        }) {}
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    stop_.set_value();
    thread_.join();
  }

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

}  // namespace psbench::bench
