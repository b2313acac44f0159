#pragma once

#include <deque>
#include <mutex>

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// What a task's agent tells it. One thread follows the orders, and another may look ahead.
class CommandQueue {
 public:
  /// Thrown in place of an expected order.
  struct HaltRequested {};

  explicit CommandQueue(Channel& agent) : agent_(agent) {}

  /// Throws protocol::ChannelError if the agent is gone.
  protocol::Message next() {
    const std::scoped_lock lock(receiving_);
    while (read_ahead_.empty()) {
      if (auto message = agent_.receive_by(transport::Clock::time_point::max())) return *message;
    }
    protocol::Message message = std::move(read_ahead_.front());
    read_ahead_.pop_front();
    return message;
  }

  template <class Order>
  Order expect() {
    protocol::Message message = next();
    if (std::holds_alternative<protocol::Halt>(message)) throw HaltRequested();
    return std::move(protocol::as<Order>(message));
  }

  /// Whether the other thread is idle, waiting for the next.
  bool awaited() { return !std::unique_lock(receiving_, std::try_to_lock); }

  /// Whether a Halt is waiting for the other thread, which is busy.
  bool halt_pending() {
    const std::unique_lock lock(receiving_, std::try_to_lock);
    if (!lock) return false;
    try {
      while (auto message = agent_.try_receive()) read_ahead_.push_back(std::move(*message));
    } catch (const protocol::ChannelError&) {
      return true;
    }
    return !read_ahead_.empty() && std::holds_alternative<protocol::Halt>(read_ahead_.back());
  }

 private:
  Channel& agent_;
  std::mutex receiving_;
  std::deque<protocol::Message> read_ahead_;
};

}  // namespace psbench::bench
