#include "psbench/bench/cluster/fleet.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "psbench/bench/host/host.h"
#include "psbench/bench/system/interrupt.h"
#include "psbench/bench/system/secret.h"

namespace psbench::bench {
namespace {

// Shares of the timeout. A frozen task also stalls the run, and must be named before that shows.
constexpr double kTaskSilence = 0.5;
constexpr double kAgentSilence = 0.6;
constexpr double kStall = 0.8;
// How long a lost connection waits for the failure that explains it.
constexpr double kExplanation = 0.1;
constexpr double kCoordinatorBeat = 0.1;

}  // namespace

Fleet::Fleet(std::unique_ptr<Agents> agents, double timeout_seconds)
    : agents_(std::move(agents)), timeout_(timeout_seconds) {
  const std::vector<AgentLine> lines = agents_->lines();
  for (const AgentLine& line : lines) {
    channels_.push_back(line.channel);
    sites_.push_back({.host = {.name = line.name}});
  }
  watches_.resize(size());
  try {
    greet();
  } catch (const RunFailure& failure) {
    throw LaunchFailure(failure.what());
  }
  name_hosts(lines);
}

void Fleet::greet() {
  broadcast(protocol::Hello{.token = random_token(),
                            .silence_seconds = kTaskSilence * timeout_,
                            .patience_seconds = agents_->remote() ? timeout_ : 0});
  if (agents_->remote()) {
    heartbeat_.emplace(duration_of(kCoordinatorBeat * timeout_),
                       [this] { broadcast(protocol::Beat{}); });
  }
  for (auto& [agent, welcome] :
       gather<protocol::Welcome>(std::vector<std::size_t>(size(), 1), "starting")) {
    if (!sites_[agent].host.name.empty()) welcome.host.name = sites_[agent].host.name;
    if (welcome.psbench != psbench_version()) {
      throw RunFailure(
          fmt::format("{} has psbench {}, and this is {}; use one version on every "
                      "host, as --copy does",
                      welcome.host.name, welcome.psbench, psbench_version()));
    }
    sites_[agent] = std::move(welcome);
  }
}

// Containers and namespaces may all have the same name.
void Fleet::name_hosts(const std::vector<AgentLine>& lines) {
  std::map<std::string, std::set<std::string>> hosts_named;
  for (const protocol::Welcome& site : sites_) hosts_named[site.host.name].insert(site.where.host);
  std::map<std::string, std::string> labels;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    protocol::Welcome& site = sites_[agent];
    if (!lines[agent].reached_at.empty()) site.reached_at = lines[agent].reached_at;
    if (hosts_named[site.host.name].size() == 1) continue;
    const bool telling = !site.reached_at.empty() && !is_loopback(site.reached_at);
    labels.try_emplace(site.where.host, telling ? site.reached_at : fmt::format("#{}", agent));
    site.host.name += fmt::format(" ({})", labels[site.where.host]);
  }
}

void Fleet::broadcast(const protocol::Message& message) {
  for (Channel* channel : channels_) channel->send(message);
}

void Fleet::halt(const protocol::Halt& order) {
  symptom_.reset();
  for (Watch& watch : watches_) watch.halting = true;
  broadcast(order);
  gather<protocol::Halted>(std::vector<std::size_t>(size(), 1), "stopping");
}

std::vector<Fleet::From<protocol::Message>> Fleet::gather_any(
    const std::vector<std::size_t>& due, const char* activity,
    const std::function<void()>& meanwhile) {
  Clock::time_point checked = Clock::now();
  for (std::size_t agent = 0; agent < size(); ++agent) {
    watches_[agent].heard = watches_[agent].progressed = checked;
    watches_[agent].due = due[agent];
  }
  const std::size_t count = std::accumulate(due.begin(), due.end(), std::size_t{0});
  std::vector<From<protocol::Message>> replies;
  while (replies.size() < count) {
    throw_if_interrupted();
    for (const std::size_t agent : Channel::wait_any(channels_, protocol::kBeatInterval))
      hear(agent, replies);
    if (Clock::now() - checked >= protocol::kBeatInterval / 4) {
      checked = Clock::now();
      check_deadlines(activity);
    }
    if (meanwhile && replies.size() < count) meanwhile();
  }
  if (symptom_) throw RunFailure(*symptom_);
  return replies;
}

void Fleet::hear(std::size_t agent, std::vector<From<protocol::Message>>& replies) {
  Watch& watch = watches_[agent];
  try {
    while (auto message = channels_[agent]->try_receive()) {
      watch.heard = Clock::now();
      if (const auto* beat = std::get_if<protocol::Beat>(&*message)) {
        if (std::exchange(watch.progress, beat->progress) != beat->progress)
          watch.progressed = watch.heard;
      } else if (watch.halting && !std::holds_alternative<protocol::Halted>(*message)) {
        continue;
      } else if (const auto* failed = std::get_if<protocol::Failed>(&*message)) {
        weigh(agent, *failed);
      } else {
        if (watch.due == 0) lose(agent, "answered out of turn");
        --watch.due;
        watch.halting = false;
        watch.progressed = watch.heard;
        replies.push_back({agent, std::move(*message)});
      }
    }
  } catch (const protocol::ChannelError& error) {
    throw_if_interrupted();
    const std::string last_words = agents_->last_words(agent);
    lose(agent, "is gone: " + (last_words.empty() ? error.what() : last_words));
  }
}

void Fleet::weigh(std::size_t agent, protocol::Failed failed) {
  if (agents_->remote() && !sites_[agent].host.name.empty())
    failed.reason = fmt::format("on {}, {}", sites_[agent].host.name, failed.reason);
  if (failed.blame == protocol::Blame::Cause) throw RunFailure(failed);
  if (!symptom_) symptom_time_ = Clock::now();
  if (!symptom_ || failed.blame < symptom_->blame) symptom_ = failed;
  if (!symptom_->died) symptom_->died = failed.died;
}

void Fleet::check_deadlines(const char* activity) {
  if (symptom_ && seconds_since(symptom_time_) > kExplanation * timeout_)
    throw RunFailure(*symptom_);
  double longest_stall = 0;
  std::set<std::string> stalled;
  for (std::size_t agent = 0; agent < size(); ++agent) {
    const Watch& watch = watches_[agent];
    if (seconds_since(watch.heard) > kAgentSilence * timeout_) lose(agent, "stopped responding");
    if (watch.due == 0) continue;
    longest_stall = std::max(longest_stall, seconds_since(watch.progressed));
    if (seconds_since(watch.progressed) > kAgentSilence * timeout_)
      stalled.insert(sites_[agent].host.name);
  }
  if (longest_stall <= kStall * timeout_) return;
  throw RunFailure(fmt::format(
      "no task made progress{} for {:.1f} s while {}; {}if that is normal here, raise --timeout",
      agents_->remote() ? fmt::format(" on {}", fmt::join(stalled, ", ")) : "", kStall * timeout_,
      activity, agents_->remote() ? "check the data network and its firewall, or " : ""));
}

void Fleet::lose(std::size_t agent, const std::string& fate) {
  whole_ = false;
  const std::string& host = sites_[agent].host.name;
  throw RunFailure(fmt::format("the agent{} {}", host.empty() ? "" : " on " + host, fate));
}

}  // namespace psbench::bench
