#include "psbench/bench/study/reach.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "psbench/bench/study/make_job.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench {
namespace {

using NicNumbers = std::vector<std::uint32_t>;

class ReachTrials {
 public:
  ReachTrials(Coordinator& coordinator, const CaseSpec& spec,
              const std::vector<protocol::Probed>& probes)
      : coordinator_(coordinator),
        probes_(probes),
        spec_{.transport = spec.transport, .bytes = 64 << 10, .iters = 1, .options = spec.options} {
    spec_.options.erase(transport::streams_key(spec.transport));
  }

  [[nodiscard]] NicNumbers all_of(std::size_t agent) const {
    NicNumbers nics(probes_[agent].devices.nics.size());
    std::iota(nics.begin(), nics.end(), 0);
    return nics;
  }

  [[nodiscard]] const std::string& last_failure() const { return last_failure_; }

  // Each trial that fails takes seconds.
  [[nodiscard]] bool has_time() const { return seconds_since(began_) < 60; }

  // Tries all NICs at once first, since usually they all reach the target.
  NicNumbers nics_that_reach(const TaskLocation& target, std::size_t agent, NicNumbers nics) {
    if (reach(target, agent, nics)) return nics;
    if (nics.size() == 1) return {};
    std::erase_if(nics,
                  [&](std::uint32_t nic) { return !has_time() || !reach(target, agent, {nic}); });
    return nics;
  }

 private:
  bool reach(const TaskLocation& target, std::size_t agent, const NicNumbers& nics) {
    spec_.workers = nics.size();
    Deployment trial{make_job(spec_), {.servers = {target}}, probes_};
    for (const std::uint32_t nic : nics)
      trial.layout.workers.push_back({.agent = agent, .nic = nic});
    try {
      coordinator_.run(trial);
      return true;
    } catch (const RunFailure& failure) {
      if (coordinator_.abandon(failure)) throw;
      last_failure_ = failure.what();
      return false;
    }
  }

  Coordinator& coordinator_;
  const std::vector<protocol::Probed>& probes_;
  CaseSpec spec_;
  std::string last_failure_;
  Clock::time_point began_ = Clock::now();
};

void take_out(NicNumbers& from, const NicNumbers& gone) {
  std::erase_if(from, [&](auto nic) { return std::count(gone.begin(), gone.end(), nic) > 0; });
}

std::set<std::string> names_of(const NicNumbers& numbers, const protocol::Probed& probe) {
  std::set<std::string> names;
  for (const std::uint32_t number : numbers) names.insert(probe.devices.nics[number].name);
  return names;
}

// Keeps the named NICs, and returns the names of those dropped. A host that has none of the named
// NICs keeps all of its own.
std::set<std::string> keep_named(const std::set<std::string>& names,
                                 std::vector<HostDevice>& nics) {
  std::set<std::string> others;
  for (const HostDevice& nic : nics) {
    if (!names.contains(nic.name)) others.insert(nic.name);
  }
  if (others.size() == nics.size()) return {};
  std::erase_if(nics, [&](const HostDevice& nic) { return others.contains(nic.name); });
  return others;
}

}  // namespace

std::optional<std::string> keep_nics_in_reach(Coordinator& coordinator, const CaseSpec& spec,
                                              std::size_t one, std::size_t other,
                                              std::uint16_t port,
                                              std::vector<protocol::Probed>& probes) {
  ReachTrials trials(coordinator, spec, probes);
  NicNumbers left_here = trials.all_of(one);
  NicNumbers left_there = trials.all_of(other);
  if (left_here.size() * left_there.size() <= 1) return std::nullopt;
  NicNumbers best_here;
  NicNumbers best_there;
  while (std::min(left_here.size(), left_there.size()) >
             std::min(best_here.size(), best_there.size()) &&
         trials.has_time()) {
    NicNumbers here{left_here.front()};
    const NicNumbers there = trials.nics_that_reach(
        {.agent = one, .port = port, .nic = here.front()}, other, left_there);
    if (!there.empty()) {
      here = one == other
                 ? there
                 : trials.nics_that_reach({.agent = other, .port = port, .nic = there.front()}, one,
                                          left_here);
    }
    if (here.empty()) here = {left_here.front()};  // Time ran out, but this NIC is known to work.
    if (std::min(here.size(), there.size()) > std::min(best_here.size(), best_there.size()))
      std::tie(best_here, best_there) = std::tie(here, there);
    left_here.erase(left_here.begin());
    take_out(left_here, here);
    take_out(left_there, there);
  }
  const std::set<std::string> kept_here = names_of(best_here, probes[one]);
  const std::set<std::string> kept_there = names_of(best_there, probes[other]);
  if (kept_here.size() == probes[one].devices.nics.size() &&
      kept_there.size() == probes[other].devices.nics.size())
    return std::nullopt;
  std::set<std::string> dropped;
  for (std::size_t agent = 0; agent < probes.size(); ++agent)
    dropped.merge(keep_named(agent == one ? kept_here : kept_there, probes[agent].devices.nics));
  if (dropped.empty()) return std::nullopt;
  return fmt::format("{} went unused, since a test connection did not reach {}: {}",
                     fmt::join(dropped, ", "), *kept_here.begin(), trials.last_failure());
}

}  // namespace psbench::bench
