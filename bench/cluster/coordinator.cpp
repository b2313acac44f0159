#include "psbench/bench/cluster/coordinator.h"

#include <fmt/format.h>
#include <sys/random.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "psbench/bench/cluster/interrupt.h"

namespace psbench::bench {
namespace {

using protocol::Phase;
using transport::Clock;

// Shares of the timeout. A frozen task also stalls the run, and must be named before that shows.
constexpr double kTaskSilence = 0.5;
constexpr double kAgentSilence = 0.6;
constexpr double kStall = 0.8;
// How long a lost connection waits for the failure that explains it.
constexpr double kExplanation = 0.1;

std::string random_token() {
  std::array<std::uint64_t, 2> secret{};
  transport::check_errno(::getrandom(secret.data(), sizeof secret, 0), "getrandom");
  return fmt::format("{:016x}{:016x}", secret[0], secret[1]);
}

}  // namespace

Coordinator::Coordinator(std::unique_ptr<Agents> agents, std::chrono::duration<double> timeout)
    : agents_(std::move(agents)),
      channels_(agents_->channels()),
      timeout_(timeout),
      hosts_(channels_.size()),
      watches_(channels_.size()) {
  const protocol::Hello hello{.token = random_token(),
                              .silence_seconds = kTaskSilence * timeout.count()};
  for (Channel* channel : channels_) channel->send(hello);
  for (auto& [agent, welcome] : gather<protocol::Welcome>(channels_.size(), "starting")) {
    hosts_[agent] = std::move(welcome.host);
  }
}

std::vector<protocol::Probed> Coordinator::probe(const Job& job) {
  for (Channel* channel : channels_) {
    channel->send(protocol::Launch{.job = job, .tasks = {TaskId{}}, .probe = true});
  }
  std::vector<protocol::Probed> answers(channels_.size());
  for (auto& [agent, answer] :
       gather<protocol::Probed>(channels_.size(), "probing the transport")) {
    answers[agent] = std::move(answer);
  }
  end_tasks();
  return answers;
}

std::vector<protocol::Report> Coordinator::run(const Job& job,
                                               const std::vector<protocol::Probed>& probed) {
  const std::vector<TaskId> tasks = job.tasks();
  channels_.front()->send(
      protocol::Launch{.job = job, .tasks = tasks, .devices = probed.front().devices});
  trade_addresses(job);
  gather<protocol::Done>(tasks.size(), "connecting and warming up");
  broadcast(Phase::Run);
  gather<protocol::Done>(tasks.size(), "running");
  // Only now, or a task that finished early would take CPU time from those still being timed.
  broadcast(Phase::Verify);
  std::vector<protocol::Report> reports;
  for (auto& [agent, report] : gather<protocol::Report>(tasks.size(), "verifying")) {
    report.record.host = hosts_[agent].name;
    reports.push_back(std::move(report));
  }
  // Every task lets go of its peers' memory before any frees its own.
  broadcast(Phase::Disconnect);
  gather<protocol::Done>(tasks.size(), "disconnecting");
  end_tasks();
  std::sort(reports.begin(), reports.end(),
            [](const auto& a, const auto& b) { return a.task < b.task; });
  return reports;
}

void Coordinator::trade_addresses(const Job& job) {
  const auto offers = gather<protocol::Addresses>(job.tasks().size(), "allocating");
  std::map<TaskId, const protocol::Addresses*> by_task;
  for (const auto& [agent, offer] : offers) by_task[offer.task] = &offer;
  for (const auto& [agent, offer] : offers) {
    const Role other = offer.task.role == Role::Server ? Role::Worker : Role::Server;
    protocol::Addresses peers{.task = offer.task};
    for (std::uint32_t peer = 0; peer < offer.links.size(); ++peer) {
      peers.links.push_back(by_task.at({other, peer})->links.at(offer.task.index));
    }
    channels_[agent]->send(peers);
  }
}

void Coordinator::broadcast(Phase phase) {
  for (Channel* channel : channels_) channel->send(protocol::Proceed{.phase = phase});
}

void Coordinator::end_tasks() {
  broadcast(Phase::Exit);
  gather<protocol::Idle>(channels_.size(), "exiting");
}

template <class Reply>
std::vector<std::pair<std::size_t, Reply>> Coordinator::gather(std::size_t count,
                                                               const char* activity) {
  progressed_ = Clock::now();
  for (Watch& watch : watches_) watch.heard = progressed_;
  std::vector<std::pair<std::size_t, Reply>> replies;
  while (replies.size() < count) {
    auto [agent, message] = next_reply(activity);
    auto* reply = std::get_if<Reply>(&message);
    if (reply == nullptr)
      throw RunFailure(fmt::format("{} answered out of turn", agent_name(agent)));
    replies.emplace_back(agent, std::move(*reply));
  }
  if (symptom_) throw RunFailure(symptom_->reason);
  return replies;
}

std::pair<std::size_t, protocol::Message> Coordinator::next_reply(const char* activity) {
  for (;;) {
    throw_if_interrupted();
    for (std::size_t agent = 0; agent < channels_.size(); ++agent) {
      if (auto message = hear(agent)) return {agent, std::move(*message)};
    }
    check_deadlines(activity);
    Channel::wait_any(channels_, protocol::kBeatInterval);
  }
}

std::optional<protocol::Message> Coordinator::hear(std::size_t agent) {
  Watch& watch = watches_[agent];
  try {
    while (auto message = channels_[agent]->try_receive()) {
      watch.heard = Clock::now();
      if (const auto* beat = std::get_if<protocol::Beat>(&*message)) {
        if (std::exchange(watch.progress, beat->progress) != beat->progress)
          progressed_ = watch.heard;
      } else if (const auto* failed = std::get_if<protocol::Failed>(&*message)) {
        if (failed->blame == protocol::Blame::Cause) throw RunFailure(failed->reason);
        if (!symptom_) symptom_time_ = watch.heard;
        if (!symptom_ || failed->blame < symptom_->blame) symptom_ = *failed;
      } else {
        progressed_ = watch.heard;
        return message;
      }
    }
  } catch (const protocol::ChannelError& error) {
    throw_if_interrupted();
    throw RunFailure(fmt::format("lost {}: {}", agent_name(agent), error.what()));
  }
  return std::nullopt;
}

void Coordinator::check_deadlines(const char* activity) const {
  const Clock::time_point now = Clock::now();
  if (symptom_ && now - symptom_time_ > kExplanation * timeout_) throw RunFailure(symptom_->reason);
  for (std::size_t agent = 0; agent < watches_.size(); ++agent) {
    if (now - watches_[agent].heard > kAgentSilence * timeout_) {
      throw RunFailure(fmt::format("{} stopped responding", agent_name(agent)));
    }
  }
  if (now - progressed_ > kStall * timeout_) {
    throw RunFailure(
        fmt::format("no task made progress for {:.1f} s while {}; if that is normal "
                    "here, raise --timeout",
                    kStall * timeout_.count(), activity));
  }
}

std::string Coordinator::agent_name(std::size_t agent) const {
  return hosts_[agent].name.empty() ? "the agent" : "the agent on " + hosts_[agent].name;
}

}  // namespace psbench::bench
