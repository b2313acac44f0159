#include "psbench/bench/study/check/fleet.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/bench/study/make_job.h"

namespace psbench::bench {

Fleet::Fleet(Runner& runner) : coordinator_(runner.coordinator()) {
  const std::vector<ClusterHost>& listed = runner.settings().cluster.hosts;
  std::set<std::string> seen;
  for (std::size_t agent = 0; const AgentInfo& info : coordinator_.agent_infos()) {
    if (info.where.host.empty() || seen.insert(info.where.host).second) {
      agents_.push_back(agent);
      // Keep the label that follows the name when several hosts share it.
      const ClusterHost& host = listed.at(agent);
      names_.push_back(host.spelling.empty()
                           ? info.host.name
                           : host.spelling + info.host.name.substr(host.name.size()));
    }
    ++agent;
  }
  if (names_.size() < 2)
    throw UsageError("all agents are on one host, and a check needs two or more");
  if (present().empty()) throw LaunchFailure(coordinator_.loss_of(0).value_or(""));
  if (listed.front().name.empty()) use_scheduler_names();
}

// Some launchers copy the first host's variables to all, and the names are then wrong.
void Fleet::use_scheduler_names() {
  std::set<std::string> distinct;
  for (const std::uint32_t host : present()) {
    const std::string& name = info_of(host).scheduler_name;
    if (name.empty() || !distinct.insert(name).second) return;
  }
  for (const std::uint32_t host : present()) names_[host] = info_of(host).scheduler_name;
}

std::vector<std::uint32_t> Fleet::present() const {
  std::vector<std::uint32_t> hosts;
  for (std::uint32_t host = 0; host < agents_.size(); ++host) {
    if (!loss_of(host)) hosts.push_back(host);
  }
  return hosts;
}

std::map<std::uint32_t, RunFailure> Fleet::take_failures() {
  std::map<std::uint32_t, RunFailure> by_host;
  for (const RunFailure& failure : coordinator_.supervisor().take_failures()) {
    const auto agent = std::find(agents_.begin(), agents_.end(), failure.agents.front());
    if (agent != agents_.end()) by_host.emplace(agent - agents_.begin(), failure);
  }
  return by_host;
}

void Fleet::note_late_crashes() {
  for (const auto& [host, failure] : take_failures()) {
    if (failure.crashed) crashes_[host].crashes.emplace_back(failure.what());
  }
}

std::vector<protocol::Probed> Fleet::probe(const CaseSpec& spec) {
  constexpr int kMostTimeouts = 2;
  constexpr int kMostTries = 5;
  std::map<std::uint32_t, std::vector<std::string>> crashes;
  for (int tries = 1, timeouts = 0;; ++tries) {
    std::vector<protocol::Probed> probes(coordinator_.agent_infos().size());
    std::map<std::uint32_t, RunFailure> failures;
    try {
      probes = coordinator_.probe(make_job(spec), false);
    } catch (const RunFailure& failure) {
      coordinator_.abandon(failure);
      for (const std::uint32_t host : present()) failures.emplace(host, RunFailure(failure.what()));
    }
    failures.merge(take_failures());
    bool timed_out = false;
    for (const auto& [host, failure] : failures) {
      timed_out = timed_out || failure.stalled;
      if (failure.crashed) crashes[host].emplace_back(failure.what());
      probes[agents_[host]].unavailable = failure.what();
    }
    timeouts += timed_out ? 1 : 0;
    if (!failures.empty() && tries < kMostTries && timeouts < kMostTimeouts) continue;
    if (2 * failures.size() > present().size()) {
      throw CheckFailure(fmt::format("the trial of {} failed on {} of {} hosts: {}", spec.transport,
                                     failures.size(), present().size(),
                                     failures.begin()->second.what()));
    }
    // A probe that crashes every time shows a broken library, and not an unstable host.
    for (const auto& [host, messages] : crashes) {
      std::vector<std::string>& known = crashes_[host].crashes;
      if (!failures.contains(host)) known.insert(known.end(), messages.begin(), messages.end());
    }
    return probes;
  }
}

}  // namespace psbench::bench
