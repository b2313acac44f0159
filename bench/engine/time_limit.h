#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "psbench/bench/engine/counter.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {

/// Ends a task's timed part by the clock. A pipeline that can end alone needs only the deadline.
/// Otherwise each task proposes a last round and goes no further until it learns the highest
/// proposal. The proposals come early enough that the links seldom have to wait.
class TimeLimit {
 public:
  void set_deadline(Clock::time_point deadline) { deadline_ = deadline; }
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }
  [[nodiscard]] bool is_over() const { return Clock::now() >= deadline(); }

  /// A link calls this before each round. If it returns false, the link must wait for agreed() and
  /// ask again.
  [[nodiscard]] bool may_begin(std::uint64_t round) {
    for (std::uint64_t seen = begun_; seen < round && !begun_.compare_exchange_weak(seen, round);) {
    }
    if (round <= last_round_) return true;
    const std::scoped_lock lock(proposing_);
    return round <= last_round_;
  }
  /// It reaches 1 with the call of agree().
  [[nodiscard]] Counter& agreed() { return agreed_; }

  [[nodiscard]] std::uint64_t latest_round_begun() const { return begun_; }

  /// Returns `wanted`, or a later round if a link has begun one. A link writes `begun_` and then
  /// reads `last_round_`, and this does the reverse, so no round begins unnoticed.
  std::uint64_t propose(std::uint64_t wanted) {
    const std::scoped_lock lock(proposing_);
    last_round_ = 0;
    return last_round_ = std::max(wanted, latest_round_begun());
  }

  void agree(std::uint64_t last_round) {
    last_round_ = last_round;
    agreed_.post();
  }

 private:
  Counter agreed_;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::atomic<std::uint64_t> begun_ = 0;
  std::atomic<std::uint64_t> last_round_ = UINT64_MAX;
  std::mutex proposing_;
};

}  // namespace psbench::bench
