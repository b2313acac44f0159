#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "psbench/bench/cluster/agents.h"
#include "psbench/bench/system/ticker.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {

/// A repetition did not complete. The message names the task or the host.
struct RunFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
  explicit RunFailure(const protocol::Failed& failed)
      : std::runtime_error(failed.reason), died(failed.died), spoilt(failed.spoilt) {}

  std::optional<TaskId> died;  ///< If a task died or froze.
  bool spoilt = false;
};

/// The agents, as the coordinator talks to them and watches over them.
class Fleet {
 public:
  template <class Reply>
  struct From {
    std::size_t agent = 0;
    Reply reply;
  };

  /// Greets the agents. Throws LaunchFailure.
  Fleet(std::unique_ptr<Agents> agents, double timeout_seconds);

  [[nodiscard]] std::size_t size() const { return channels_.size(); }
  /// Each host has a name of its own.
  [[nodiscard]] const std::vector<protocol::Welcome>& sites() const { return sites_; }
  [[nodiscard]] Agents& agents() const { return *agents_; }
  /// False once an agent is lost.
  [[nodiscard]] bool whole() const { return whole_; }

  void send(std::size_t agent, const protocol::Message& message) {
    channels_[agent]->send(message);
  }
  void broadcast(const protocol::Message& message);

  /// Waits for `due[i]` replies from each agent i. Throws Interrupted, and RunFailure within the
  /// timeout if a task or an agent is dead, frozen or stalled. Calls `meanwhile` often.
  template <class Reply>
  std::vector<From<Reply>> gather(const std::vector<std::size_t>& due, const char* activity,
                                  const std::function<void()>& meanwhile = {}) {
    std::vector<From<Reply>> replies;
    for (auto& [agent, message] : gather_any(due, activity, meanwhile)) {
      auto* reply = std::get_if<Reply>(&message);
      if (reply == nullptr) lose(agent, "answered out of turn");
      replies.push_back({agent, std::move(*reply)});
    }
    return replies;
  }

  /// Stops every task, and drops what the agents say until then. Throws as gather() does.
  void halt(const protocol::Halt& order);

 private:
  struct Watch {
    Clock::time_point heard;
    Clock::time_point progressed;
    std::uint64_t progress = 0;
    std::size_t due = 0;
    bool halting = false;
  };

  void greet();
  void name_hosts(const std::vector<AgentLine>& lines);
  std::vector<From<protocol::Message>> gather_any(const std::vector<std::size_t>& due,
                                                  const char* activity,
                                                  const std::function<void()>& meanwhile);
  void hear(std::size_t agent, std::vector<From<protocol::Message>>& replies);
  void weigh(std::size_t agent, protocol::Failed failed);
  void check_deadlines(const char* activity);
  [[noreturn]] void lose(std::size_t agent, const std::string& fate);

  std::unique_ptr<Agents> agents_;
  std::vector<Channel*> channels_;
  double timeout_;
  std::vector<protocol::Welcome> sites_;
  std::vector<Watch> watches_;
  bool whole_ = true;
  std::optional<protocol::Failed> symptom_;
  Clock::time_point symptom_time_;
  std::optional<Ticker> heartbeat_;
};

}  // namespace psbench::bench
