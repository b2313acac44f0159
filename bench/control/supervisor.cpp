#include "psbench/bench/control/supervisor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "psbench/base/interrupt.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/system/secret.h"

namespace psbench::bench {
namespace {

// These are fractions of the timeout. A frozen task also stalls the run, so its limit is the
// shortest: it must be named before the stall is reported.
constexpr double kTaskSilence = 0.5;
constexpr double kAgentSilence = 0.6;
constexpr double kStall = 0.8;
// How long to wait, after a lost connection, for the failure that explains it.
constexpr double kRootCauseWait = 0.1;
constexpr double kCoordinatorHeartbeat = 0.1;
// Where absences are tolerated, agents are never restarted, so they wait this many timeouts for a
// paused coordinator.
constexpr double kPatienceWithoutRelaunch = 60;
// A silent agent or task counts against its host, so allow enough seconds for a busy moment.
constexpr double kMinSilenceSeconds = 3;

}  // namespace

Supervisor::Supervisor(std::unique_ptr<Agents> agents, double timeout_seconds, Absences absences)
    : agents_(std::move(agents)),
      timeout_(timeout_seconds),
      tolerant_(absences == Absences::Tolerate) {
  const std::vector<AgentConnection> connections = agents_->connections();
  for (const AgentConnection& connection : connections) {
    channels_.push_back(connection.channel);
    agent_infos_.push_back({.host = {.name = connection.name}});
    states_.push_back(
        {.loss = connection.channel == nullptr ? std::optional(connection.absence) : std::nullopt});
  }
  try {
    greet();
  } catch (const RunFailure& failure) {
    throw LaunchFailure(failure.what());
  }
  name_hosts(connections);
}

void Supervisor::greet() {
  if (agents_->remote()) patience_ = (tolerant_ ? kPatienceWithoutRelaunch : 1) * timeout_;
  broadcast(protocol::Hello{
      .token = random_token(),
      .silence_seconds = std::max(kTaskSilence * timeout_, tolerant_ ? kMinSilenceSeconds : 0),
      .patience_seconds = patience_});
  if (agents_->remote()) {
    heartbeat_.emplace(duration_of(kCoordinatorHeartbeat * timeout_), [this] {
      beat_was_late_ = outlasted_patience();
      last_beat_ = Clock::now();
      broadcast(protocol::Heartbeat{});
    });
  }
  for (auto& [agent, welcome] : gather_from_all<protocol::Welcome>("starting")) {
    if (!agent_infos_[agent].host.name.empty()) welcome.host.name = agent_infos_[agent].host.name;
    if (welcome.psbench != psbench_version()) {
      const std::string mismatch = fmt::format(
          "{} has psbench {}, and this is {}; use one version on every host, as --copy does",
          welcome.host.name, welcome.psbench, psbench_version());
      if (!tolerant_) throw RunFailure(mismatch);
      drop(agent, mismatch, Loss::Incompatible);
    }
    agent_infos_[agent] = std::move(welcome);
  }
}

// Adds a label to hosts that have the same name, as containers and namespaces may.
void Supervisor::name_hosts(const std::vector<AgentConnection>& conns) {
  std::map<std::string, std::set<std::string>> hosts_named;
  for (const protocol::Welcome& agent_info : agent_infos_)
    hosts_named[agent_info.host.name].insert(agent_info.where.host);
  std::map<std::string, std::string> labels;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    protocol::Welcome& agent_info = agent_infos_[agent];
    if (!conns[agent].reached_at.empty()) agent_info.reached_at = conns[agent].reached_at;
    if (agent_info.host.name.empty()) agent_info.host.name = fmt::format("agent {}", agent);
    if (hosts_named[agent_info.host.name].size() <= 1) continue;
    const bool routable = !agent_info.reached_at.empty() && !is_loopback(agent_info.reached_at);
    labels.try_emplace(agent_info.where.host,
                       routable ? agent_info.reached_at : fmt::format("#{}", agent));
    agent_info.host.name += fmt::format(" ({})", labels[agent_info.where.host]);
  }
}

void Supervisor::broadcast(const protocol::Message& message) {
  for (std::size_t agent = 0; agent < size(); ++agent) send(agent, message);
}

bool Supervisor::whole() const {
  return std::none_of(states_.begin(), states_.end(),
                      [](const AgentState& state) { return state.loss.has_value(); });
}

bool Supervisor::outlasted_patience() const {
  return patience_ > 0 && (seconds_since(last_beat_) > patience_ || beat_was_late_);
}

std::vector<std::size_t> Supervisor::awaited(double idle_seconds) const {
  std::vector<std::size_t> agents;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    const AgentState& state = states_[agent];
    if (state.due > 0 && seconds_since(state.progressed) >= idle_seconds) agents.push_back(agent);
  }
  return agents;
}

void Supervisor::halt(const protocol::Halt& order) {
  symptom_.reset();
  for (AgentState& state : states_) state.halting = true;
  broadcast(order);
  gather_from_all<protocol::Halted>("stopping");
}

void Supervisor::expect(const std::vector<std::size_t>& due, bool drops_failed) {
  for (std::size_t agent = 0; agent < size(); ++agent) {
    AgentState& state = states_[agent];
    if (state.loss && due[agent] > 0 && !drops_failed) throw RunFailure(*state.loss, {agent});
    state.heard = state.progressed = Clock::now();
    state.due = state.loss ? 0 : due[agent];
  }
}

std::vector<From<protocol::Message>> Supervisor::gather_any(const std::vector<std::size_t>& due,
                                                            const char* activity,
                                                            const std::function<void()>& meanwhile,
                                                            bool drops_failed) {
  PauseDetector pauses;
  Clock::time_point checked = Clock::now();
  expect(due, drops_failed);
  const auto waiting = [this] {
    return std::any_of(states_.begin(), states_.end(),
                       [](const AgentState& state) { return state.due > 0; });
  };
  std::vector<From<protocol::Message>> replies;
  while (waiting()) {
    throw_if_interrupted();
    try {
      poll_agents(replies);
      if (Clock::now() - checked >= protocol::kHeartbeatInterval / 4) {
        checked = Clock::now();
        if (pauses.look()) {  // The agents may have been paused too, so restart their timeouts.
          symptom_time_ = checked = Clock::now();
          for (AgentState& state : states_) state.heard = state.progressed = checked;
        }
        check_deadlines(activity, pauses);
      }
    } catch (const RunFailure& failure) {
      if (!survives(failure, due, drops_failed)) throw;
    }
    if (meanwhile && waiting()) meanwhile();
  }
  if (symptom_) throw RunFailure(symptom_->reply, symptom_->agent);
  return replies;
}

// Returns false if the failure must end the wait.
bool Supervisor::survives(const RunFailure& failure, const std::vector<std::size_t>& due,
                          bool drops_failed) {
  // However short the timeout, a busy host gets as long to make progress as it gets to answer.
  if (tolerant_ && !drops_failed && failure.stalled && !failure.task &&
      awaited(kMinSilenceSeconds).empty())
    return true;
  const bool bystander = tolerant_ && due[failure.agents.at(0)] == 0;
  if (!drops_failed && !bystander) return false;
  for (const std::size_t agent : failure.agents) tolerate(agent, failure);
  return true;
}

void Supervisor::tolerate(std::size_t agent, const RunFailure& failure) {
  AgentState& state = states_[agent];
  if (state.loss) return;
  if (state.halting || agent_infos_[agent].psbench.empty())
    return drop(agent, failure.what(), failure.stalled ? Loss::Silent : Loss::Incompatible);
  if (symptom_ && symptom_->agent == agent) symptom_.reset();
  tolerated_.emplace_back(failure).agents = {agent};
  state.halting = state.excused = true;
  state.due = 1;
  state.progressed = Clock::now();
  send(agent, protocol::Halt{});
}

void Supervisor::poll_agents(std::vector<From<protocol::Message>>& replies) {
  std::vector<std::size_t> agents;
  std::vector<Channel*> channels;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    if (states_[agent].loss) continue;
    agents.push_back(agent);
    channels.push_back(channels_[agent]);
  }
  for (const std::size_t ready : Channel::wait_any(channels, protocol::kHeartbeatInterval))
    receive_from(agents[ready], replies);
}

void Supervisor::receive_from(std::size_t agent, std::vector<From<protocol::Message>>& replies) {
  AgentState& state = states_[agent];
  try {
    while (auto message = channels_[agent]->try_receive()) {
      state.heard = Clock::now();
      if (const auto* beat = std::get_if<protocol::Heartbeat>(&*message)) {
        if (std::exchange(state.progress, beat->progress) != beat->progress)
          state.progressed = state.heard;
      } else if (state.halting && !std::holds_alternative<protocol::Halted>(*message)) {
        continue;
      } else if (const auto* failed = std::get_if<protocol::Failed>(&*message)) {
        rank_failure(agent, *failed);
      } else if (listener_ && (std::holds_alternative<protocol::Sample>(*message) ||
                               std::holds_alternative<protocol::Proposal>(*message))) {
        listener_(*message);
      } else {
        if (state.due == 0) lose(agent, "sent an unexpected reply", Loss::Incompatible);
        --state.due;
        state.halting = false;
        state.progressed = state.heard;
        if (!std::exchange(state.excused, false)) replies.push_back({agent, std::move(*message)});
      }
    }
  } catch (const protocol::ChannelError& error) {
    throw_if_interrupted();
    const std::string exit_reason = agents_->exit_reason(agent);
    lose(agent, "is gone: " + (exit_reason.empty() ? error.what() : exit_reason), Loss::Gone);
  }
}

void Supervisor::rank_failure(std::size_t agent, protocol::Failed failed) {
  if (agents_->remote() && !agent_infos_[agent].host.name.empty())
    failed.reason = fmt::format("on {}, {}", agent_infos_[agent].host.name, failed.reason);
  if (failed.blame == protocol::Blame::Cause) throw RunFailure(failed, agent);
  if (!symptom_) symptom_time_ = Clock::now();
  if (!symptom_ || failed.blame < symptom_->reply.blame) symptom_ = {agent, failed};
  if (!symptom_->reply.died) symptom_->reply.died = failed.died;
}

void Supervisor::check_deadlines(const char* activity, const PauseDetector& pauses) {
  if (symptom_ && pauses.seconds_since(symptom_time_) > kRootCauseWait * timeout_)
    throw RunFailure(symptom_->reply, symptom_->agent);
  const double most_silence =
      std::max(kAgentSilence * timeout_, tolerant_ ? kMinSilenceSeconds : 0);
  double longest_stall = 0;
  std::vector<std::size_t> stalled;
  std::set<std::string> stalled_hosts;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    const AgentState& state = states_[agent];
    if (state.loss) continue;
    if (pauses.seconds_since(state.heard) > most_silence)
      lose(agent, "stopped responding", Loss::Silent);
    if (state.due == 0) continue;
    // An agent that is starting or halting has no tasks to make progress.
    const bool has_no_tasks = state.halting || agent_infos_[agent].psbench.empty();
    const double idle = pauses.seconds_since(state.progressed);
    if (tolerant_ && has_no_tasks && idle <= most_silence) continue;
    longest_stall = std::max(longest_stall, idle);
    if (idle <= kAgentSilence * timeout_) continue;
    stalled.push_back(agent);
    stalled_hosts.insert(agent_infos_[agent].host.name);
  }
  for (const AgentState& state : states_) {
    if (lockstep_) longest_stall = std::min(longest_stall, pauses.seconds_since(state.progressed));
  }
  if (longest_stall <= kStall * timeout_) return;
  RunFailure stall(
      fmt::format("no task made progress{} for {:.1f} s while {}; {}if that is normal here, raise "
                  "--timeout",
                  agents_->remote() ? fmt::format(" on {}", fmt::join(stalled_hosts, ", ")) : "",
                  kStall * timeout_, activity,
                  agents_->remote() ? "check the data network and its firewall, or " : ""),
      stalled);
  stall.stalled = true;
  throw RunFailure(stall);
}

void Supervisor::lose(std::size_t agent, const std::string& what, Loss kind) {
  const std::string& host = agent_infos_[agent].host.name;
  const std::string reason = fmt::format("the agent{} {}", host.empty() ? "" : " on " + host, what);
  drop(agent, reason, kind);
  throw RunFailure(reason, {agent});
}

void Supervisor::drop(std::size_t agent, const std::string& reason, Loss kind) {
  if (symptom_ && symptom_->agent == agent) symptom_.reset();
  states_[agent].loss = reason;
  states_[agent].kind_of_loss = kind;
  states_[agent].due = 0;
  channels_[agent]->hang_up();  // If the agent is alive after all, it then ends its tasks.
}

}  // namespace psbench::bench
