#pragma once

#include <deque>
#include <filesystem>
#include <mutex>
#include <utility>

#include "psbench/bench/control/command_queue.h"
#include "psbench/bench/machine/tcp_traffic.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/bench/system/ticker.h"

namespace psbench::bench {

/// Tells the agent that a task is alive, and whether its links are making progress. It also cancels
/// their waits when the agent asks for a halt.
class TaskHeartbeat {
 public:
  TaskHeartbeat(Channel& agent, CommandQueue& commands, std::deque<transport::Waiter>& waiters)
      : agent_(agent), commands_(commands), waiters_(waiters) {}

  /// Returns pauses_so_far(), including a pause that has only just ended.
  [[nodiscard]] std::uint64_t pauses() const {
    detector_.await_look();
    return pauses_so_far();
  }

  /// Counts the process's open descriptors between two beats, since a beat opens some for a moment.
  [[nodiscard]] std::uint64_t count_descriptors() {
    const std::scoped_lock lock(beating_);
    std::error_code unreadable;
    const std::filesystem::directory_iterator listing("/proc/self/fd", unreadable);
    return std::distance(begin(listing), end(listing));
  }

 private:
  void beat() {
    const std::scoped_lock lock(beating_);
    detector_.look();
    agent_.send(protocol::Heartbeat{progress()});
    if (!commands_.halt_pending()) return;
    for (transport::Waiter& waiter : waiters_) waiter.cancel();
  }

  std::uint64_t progress() {
    constexpr int kBeatsBetweenTcpSamples = 3;
    std::uint64_t calls = 0;
    for (const transport::Waiter& waiter : waiters_) calls += waiter.progress();
    // On a slow link, one send may take long to drain, so TCP's byte counts are progress too.
    if (std::exchange(calls_, calls) != calls || commands_.awaited()) {
      quiet_beats_ = 0;
    } else if (quiet_beats_++ % kBeatsBetweenTcpSamples == 0) {
      tcp_bytes_ = tcp_bytes_delivered();
    }
    return calls + tcp_bytes_;
  }

  Channel& agent_;
  CommandQueue& commands_;
  std::deque<transport::Waiter>& waiters_;
  std::mutex beating_;
  PauseDetector detector_{/*on_new_thread=*/true};
  std::uint64_t calls_ = 0;
  std::uint64_t quiet_beats_ = 0;
  std::uint64_t tcp_bytes_ = 0;
  Ticker ticker_{protocol::kHeartbeatInterval, [this] { beat(); }};
};

}  // namespace psbench::bench
