#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "psbench/bench/control/agents.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/bench/system/ticker.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {

/// A repetition did not complete. The message names the task or the host.
struct RunFailure : std::runtime_error {
  explicit RunFailure(const std::string& reason, std::vector<std::size_t> involved = {})
      : std::runtime_error(reason), agents(std::move(involved)) {}
  RunFailure(const protocol::Failed& failed, std::size_t agent)
      : std::runtime_error(failed.reason),
        agents{agent},
        died(failed.died),
        corrupt(failed.corrupt),
        task(failed.task),
        crashed(failed.crashed),
        stalled(failed.blame == protocol::Blame::Cause && failed.died && !failed.crashed),
        local(failed.blame == protocol::Blame::Cause && !failed.died && !failed.corrupt) {}

  std::vector<std::size_t> agents;  ///< Where it was seen, which may not be where its cause is.
  std::optional<TaskId> died;       ///< The task that died or froze, if any.
  bool corrupt = false;
  std::optional<TaskId> task;  ///< The task that reported it, or died.
  bool crashed = false;
  bool stalled = false;  ///< A deadline passed.
  bool local = false;    ///< The task's error has nothing to do with its peers.
};

/// How an agent was lost.
enum class Loss : std::uint8_t {
  Gone,  ///< It never started, or its connection closed.
  Silent,
  Incompatible,  ///< It is another version, or broke the protocol.
};

/// A reply, and the agent that sent it.
template <class Reply>
struct From {
  std::size_t agent = 0;
  Reply reply;
};

/// The coordinator's connections to its agents, and the timeouts that it watches them by.
class Supervisor {
 public:
  /// Greets the agents. Throws LaunchFailure.
  Supervisor(std::unique_ptr<Agents> agents, double timeout_seconds, Absences absences);

  [[nodiscard]] std::size_t size() const { return channels_.size(); }
  /// What each agent reported about its host. Different hosts have different names here.
  [[nodiscard]] const std::vector<protocol::Welcome>& agent_infos() const { return agent_infos_; }
  [[nodiscard]] Agents& agents() const { return *agents_; }
  /// Whether no agent has been lost.
  [[nodiscard]] bool whole() const;
  /// Why the agent is lost, if it is.
  [[nodiscard]] const std::optional<std::string>& loss_of(std::size_t agent) const {
    return states_[agent].loss;
  }

  [[nodiscard]] Loss kind_of_loss(std::size_t agent) const { return states_[agent].kind_of_loss; }
  /// Whether this process has been silent for so long that agents may have left, as after Ctrl-Z.
  [[nodiscard]] bool outlasted_patience() const;
  /// The agents that still owe a reply, and have made no progress for `idle_seconds` or more.
  [[nodiscard]] std::vector<std::size_t> awaited(double idle_seconds) const;
  /// The failures that gather_from_all() has tolerated since the last call.
  std::vector<RunFailure> take_failures() { return std::exchange(tolerated_, {}); }

  /// In lockstep all tasks wait for the slowest, so progress on any host counts for all.
  void set_lockstep(bool lockstep) { lockstep_ = lockstep; }

  /// Sets what gets the Samples and Proposals, which are no replies.
  void set_listener(std::function<void(const protocol::Message&)> listener) {
    listener_ = std::move(listener);
  }

  void send(std::size_t agent, const protocol::Message& message) {
    if (channels_[agent] != nullptr) channels_[agent]->send(message);
  }
  void broadcast(const protocol::Message& message);

  /// Waits for `due[i]` replies from each agent i. Throws Interrupted, and RunFailure within the
  /// timeout if a task or an agent is dead, frozen or stalled. Calls `meanwhile` often.
  template <class Reply>
  std::vector<From<Reply>> gather(const std::vector<std::size_t>& due, const char* activity,
                                  const std::function<void()>& meanwhile = {}) {
    return unpack<Reply>(gather_any(due, activity, meanwhile, false));
  }

  /// Waits for one reply from each agent. Where absences are tolerated, an agent whose task fails
  /// gives none, and its tasks are ended. The agent is lost only if it fails itself.
  template <class Reply>
  std::vector<From<Reply>> gather_from_all(const char* activity) {
    return unpack<Reply>(gather_any(std::vector<std::size_t>(size(), 1), activity, {}, tolerant_));
  }

  /// Stops every task, and discards the agents' other messages meanwhile. Throws as gather() does.
  void halt(const protocol::Halt& order);

 private:
  struct AgentState {
    Clock::time_point heard;
    Clock::time_point progressed;
    std::uint64_t progress = 0;
    std::size_t due = 0;
    bool halting = false;
    bool excused = false;  // It is halting after a tolerated failure, and owes no other reply.
    std::optional<std::string> loss;
    Loss kind_of_loss = Loss::Gone;
  };

  template <class Reply>
  std::vector<From<Reply>> unpack(std::vector<From<protocol::Message>> messages) {
    std::vector<From<Reply>> replies;
    for (auto& [agent, message] : messages) {
      auto* reply = std::get_if<Reply>(&message);
      if (reply == nullptr) lose(agent, "sent an unexpected reply", Loss::Incompatible);
      replies.push_back({agent, std::move(*reply)});
    }
    return replies;
  }

  void greet();
  void name_hosts(const std::vector<AgentConnection>& conns);
  std::vector<From<protocol::Message>> gather_any(const std::vector<std::size_t>& due,
                                                  const char* activity,
                                                  const std::function<void()>& meanwhile,
                                                  bool drops_failed);
  void expect(const std::vector<std::size_t>& due, bool drops_failed);
  void poll_agents(std::vector<From<protocol::Message>>& replies);
  void receive_from(std::size_t agent, std::vector<From<protocol::Message>>& replies);
  void rank_failure(std::size_t agent, protocol::Failed failed);
  void check_deadlines(const char* activity, const PauseDetector& pauses);
  bool survives(const RunFailure& failure, const std::vector<std::size_t>& due, bool drops_failed);
  void tolerate(std::size_t agent, const RunFailure& failure);
  [[noreturn]] void lose(std::size_t agent, const std::string& what, Loss kind);
  void drop(std::size_t agent, const std::string& reason, Loss kind);

  std::unique_ptr<Agents> agents_;
  std::vector<Channel*> channels_;
  double timeout_;
  std::vector<protocol::Welcome> agent_infos_;
  std::vector<AgentState> states_;
  bool tolerant_;
  bool lockstep_ = false;
  std::function<void(const protocol::Message&)> listener_;
  std::optional<From<protocol::Failed>> symptom_;
  Clock::time_point symptom_time_;
  std::vector<RunFailure> tolerated_;
  double patience_ = 0;
  std::atomic<Clock::time_point> last_beat_ = Clock::now();
  std::atomic<bool> beat_was_late_ = false;
  std::optional<Ticker> heartbeat_;
};

}  // namespace psbench::bench
