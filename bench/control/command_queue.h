#pragma once

#include <deque>
#include <mutex>

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// The commands from a task's agent. One thread executes them, and another may read ahead.
class CommandQueue {
 public:
  /// expect() throws this if a Halt comes instead.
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

  /// Returns the next command if it has come, and orders this phase. It never waits.
  std::optional<protocol::Proceed> take(protocol::Phase phase) {
    const std::scoped_lock lock(receiving_);
    if (!read_ahead() || read_ahead_.empty()) return std::nullopt;
    const auto* next = std::get_if<protocol::Proceed>(&read_ahead_.front());
    if (next == nullptr || next->phase != phase) return std::nullopt;
    const protocol::Proceed order = *next;
    read_ahead_.pop_front();
    return order;
  }

  /// Whether the executing thread is idle, waiting for the next command.
  bool awaited() { return !std::unique_lock(receiving_, std::try_to_lock); }

  /// Whether a Halt is queued while the executing thread is busy. A lost agent counts as a Halt.
  bool halt_pending() {
    const std::unique_lock lock(receiving_, std::try_to_lock);
    if (!lock) return false;
    if (!read_ahead()) return true;
    return !read_ahead_.empty() && std::holds_alternative<protocol::Halt>(read_ahead_.back());
  }

 private:
  // Returns false if the agent is gone.
  bool read_ahead() {
    try {
      while (auto message = agent_.try_receive()) read_ahead_.push_back(std::move(*message));
      return true;
    } catch (const protocol::ChannelError&) {
      return false;
    }
  }

  Channel& agent_;
  std::mutex receiving_;
  std::deque<protocol::Message> read_ahead_;
};

}  // namespace psbench::bench
