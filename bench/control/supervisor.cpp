#include "psbench/bench/control/supervisor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "psbench/base/interrupt.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/bench/system/secret.h"

namespace psbench::bench {
namespace {

// Shares of the timeout. A frozen task also stalls the run, and must be named before that shows.
constexpr double kTaskSilence = 0.5;
constexpr double kAgentSilence = 0.6;
constexpr double kStall = 0.8;
// How long a lost connection waits for the failure that explains it.
constexpr double kExplanation = 0.1;
constexpr double kCoordinatorHeartbeat = 0.1;
// Agents that may be lost one by one are never started again, so they outwait a paused coordinator.
constexpr double kPatienceWithoutRelaunch = 60;
// An agent or a task that is given up counts against its host, which a busy moment must not cause.
constexpr double kLeastSilenceToBlame = 3;

}  // namespace

Supervisor::Supervisor(std::unique_ptr<Agents> agents, double timeout_seconds, Absences absences)
    : agents_(std::move(agents)),
      timeout_(timeout_seconds),
      tolerant_(absences == Absences::Tolerate) {
  const std::vector<AgentConnection> lines = agents_->connections();
  for (const AgentConnection& line : lines) {
    channels_.push_back(line.channel);
    agent_infos_.push_back({.host = {.name = line.name}});
    watches_.push_back(
        {.loss = line.channel == nullptr ? std::optional(line.absence) : std::nullopt});
  }
  try {
    greet();
  } catch (const RunFailure& failure) {
    throw LaunchFailure(failure.what());
  }
  name_hosts(lines);
}

void Supervisor::greet() {
  if (agents_->remote()) patience_ = (tolerant_ ? kPatienceWithoutRelaunch : 1) * timeout_;
  broadcast(protocol::Hello{
      .token = random_token(),
      .silence_seconds = std::max(kTaskSilence * timeout_, tolerant_ ? kLeastSilenceToBlame : 0),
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

// Containers and namespaces may all have the same name.
void Supervisor::name_hosts(const std::vector<AgentConnection>& lines) {
  std::map<std::string, std::set<std::string>> hosts_named;
  for (const protocol::Welcome& agent_info : agent_infos_)
    hosts_named[agent_info.host.name].insert(agent_info.where.host);
  std::map<std::string, std::string> labels;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    protocol::Welcome& agent_info = agent_infos_[agent];
    if (!lines[agent].reached_at.empty()) agent_info.reached_at = lines[agent].reached_at;
    if (agent_info.host.name.empty()) agent_info.host.name = fmt::format("agent {}", agent);
    if (hosts_named[agent_info.host.name].size() <= 1) continue;
    const bool telling = !agent_info.reached_at.empty() && !is_loopback(agent_info.reached_at);
    labels.try_emplace(agent_info.where.host,
                       telling ? agent_info.reached_at : fmt::format("#{}", agent));
    agent_info.host.name += fmt::format(" ({})", labels[agent_info.where.host]);
  }
}

void Supervisor::broadcast(const protocol::Message& message) {
  for (std::size_t agent = 0; agent < size(); ++agent) send(agent, message);
}

bool Supervisor::whole() const {
  return std::none_of(watches_.begin(), watches_.end(),
                      [](const Watch& watch) { return watch.loss.has_value(); });
}

bool Supervisor::outlasted_patience() const {
  return patience_ > 0 && (seconds_since(last_beat_) > patience_ || beat_was_late_);
}

std::vector<std::size_t> Supervisor::awaited(double idle_seconds) const {
  std::vector<std::size_t> agents;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    const Watch& watch = watches_[agent];
    if (watch.due > 0 && seconds_since(watch.progressed) >= idle_seconds) agents.push_back(agent);
  }
  return agents;
}

void Supervisor::halt(const protocol::Halt& order) {
  symptom_.reset();
  for (Watch& watch : watches_) watch.halting = true;
  broadcast(order);
  gather_from_all<protocol::Halted>("stopping");
}

void Supervisor::expect(const std::vector<std::size_t>& due, bool drops_failed) {
  for (std::size_t agent = 0; agent < size(); ++agent) {
    Watch& watch = watches_[agent];
    if (watch.loss && due[agent] > 0 && !drops_failed) throw RunFailure(*watch.loss, {agent});
    watch.heard = watch.progressed = Clock::now();
    watch.due = watch.loss ? 0 : due[agent];
  }
}

std::vector<From<protocol::Message>> Supervisor::gather_any(const std::vector<std::size_t>& due,
                                                            const char* activity,
                                                            const std::function<void()>& meanwhile,
                                                            bool drops_failed) {
  Clock::time_point checked = Clock::now();
  expect(due, drops_failed);
  const auto waiting = [this] {
    return std::any_of(watches_.begin(), watches_.end(),
                       [](const Watch& watch) { return watch.due > 0; });
  };
  std::vector<From<protocol::Message>> replies;
  PauseDetector pauses;
  while (waiting()) {
    throw_if_interrupted();
    try {
      listen(replies);
      if (Clock::now() - checked >= protocol::kHeartbeatInterval / 4) {
        checked = Clock::now();
        if (pauses.look()) {  // The agents may have been paused too, and get their time anew.
          for (Watch& watch : watches_) watch.heard = watch.progressed = checked;
        }
        check_deadlines(activity);
      }
    } catch (const RunFailure& failure) {
      if (!absorb(failure, due, drops_failed)) throw;
    }
    if (meanwhile && waiting()) meanwhile();
  }
  if (symptom_) throw RunFailure(symptom_->reply, symptom_->agent);
  return replies;
}

// Returns false if the failure must end the wait.
bool Supervisor::absorb(const RunFailure& failure, const std::vector<std::size_t>& due,
                        bool drops_failed) {
  // However short the timeout, a busy host gets as long to make progress as to answer.
  if (tolerant_ && !drops_failed && failure.stalled && !failure.task &&
      awaited(kLeastSilenceToBlame).empty())
    return true;
  const bool bystander = tolerant_ && due[failure.agents.at(0)] == 0;
  if (!drops_failed && !bystander) return false;
  for (const std::size_t agent : failure.agents) tolerate(agent, failure);
  return true;
}

void Supervisor::tolerate(std::size_t agent, const RunFailure& failure) {
  Watch& watch = watches_[agent];
  if (watch.loss) return;
  if (watch.halting || agent_infos_[agent].psbench.empty())
    return drop(agent, failure.what(), failure.stalled ? Loss::Silent : Loss::Incompatible);
  if (symptom_ && symptom_->agent == agent) symptom_.reset();
  tolerated_.emplace_back(failure).agents = {agent};
  watch.halting = watch.excused = true;
  watch.due = 1;
  watch.progressed = Clock::now();
  send(agent, protocol::Halt{});
}

void Supervisor::listen(std::vector<From<protocol::Message>>& replies) {
  std::vector<std::size_t> agents;
  std::vector<Channel*> channels;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    if (watches_[agent].loss) continue;
    agents.push_back(agent);
    channels.push_back(channels_[agent]);
  }
  for (const std::size_t ready : Channel::wait_any(channels, protocol::kHeartbeatInterval))
    hear(agents[ready], replies);
}

void Supervisor::hear(std::size_t agent, std::vector<From<protocol::Message>>& replies) {
  Watch& watch = watches_[agent];
  try {
    while (auto message = channels_[agent]->try_receive()) {
      watch.heard = Clock::now();
      if (const auto* beat = std::get_if<protocol::Heartbeat>(&*message)) {
        if (std::exchange(watch.progress, beat->progress) != beat->progress)
          watch.progressed = watch.heard;
      } else if (watch.halting && !std::holds_alternative<protocol::Halted>(*message)) {
        continue;
      } else if (const auto* failed = std::get_if<protocol::Failed>(&*message)) {
        rank_failure(agent, *failed);
      } else {
        if (watch.due == 0) lose(agent, "answered out of turn", Loss::Incompatible);
        --watch.due;
        watch.halting = false;
        watch.progressed = watch.heard;
        if (!std::exchange(watch.excused, false)) replies.push_back({agent, std::move(*message)});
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

void Supervisor::check_deadlines(const char* activity) {
  if (symptom_ && seconds_since(symptom_time_) > kExplanation * timeout_)
    throw RunFailure(symptom_->reply, symptom_->agent);
  const double most_silence =
      std::max(kAgentSilence * timeout_, tolerant_ ? kLeastSilenceToBlame : 0);
  double longest_stall = 0;
  std::vector<std::size_t> stalled;
  std::set<std::string> stalled_hosts;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    const Watch& watch = watches_[agent];
    if (watch.loss) continue;
    if (seconds_since(watch.heard) > most_silence) lose(agent, "stopped responding", Loss::Silent);
    if (watch.due == 0) continue;
    // An agent that is starting or halting has no tasks to make progress.
    const bool by_itself = watch.halting || agent_infos_[agent].psbench.empty();
    if (tolerant_ && by_itself && seconds_since(watch.progressed) <= most_silence) continue;
    longest_stall = std::max(longest_stall, seconds_since(watch.progressed));
    if (seconds_since(watch.progressed) <= kAgentSilence * timeout_) continue;
    stalled.push_back(agent);
    stalled_hosts.insert(agent_infos_[agent].host.name);
  }
  for (const Watch& watch : watches_) {
    if (lockstep_) longest_stall = std::min(longest_stall, seconds_since(watch.progressed));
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

void Supervisor::lose(std::size_t agent, const std::string& fate, Loss kind) {
  const std::string& host = agent_infos_[agent].host.name;
  const std::string reason = fmt::format("the agent{} {}", host.empty() ? "" : " on " + host, fate);
  drop(agent, reason, kind);
  throw RunFailure(reason, {agent});
}

void Supervisor::drop(std::size_t agent, const std::string& reason, Loss kind) {
  if (symptom_ && symptom_->agent == agent) symptom_.reset();
  watches_[agent].loss = reason;
  watches_[agent].kind_of_loss = kind;
  watches_[agent].due = 0;
  channels_[agent]->hang_up();  // If it is alive after all, it then ends its tasks.
}

}  // namespace psbench::bench
