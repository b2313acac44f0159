// Agents that mpirun, srun, an orchestrator or a person has started.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/bench/launch/connected_agents.h"
#include "psbench/bench/launch/launchers.h"

namespace psbench::bench {
namespace {

class AwaitedAgents final : public ConnectedAgents {
 public:
  AwaitedAgents(const std::vector<ClusterHost>& hosts, bool join,
                const RendezvousSettings& settings)
      : hosts_(hosts) {
    agents_ = Rendezvous(settings).wait_for(hosts.size() - (join ? 1 : 0));
    if (agents_.size() + (join ? 1 : 0) < hosts.size()) {
      tolerate_missing(
          fmt::format(
              "{} did not come to {} in {:g} s; {}{}every host must reach this one, and a slow "
              "start needs a longer --start-timeout; to run alone, set PSBENCH_ALONE=1",
              missing_agents(join), settings.place(), settings.seconds,
              join ? "all ranks need the same command line, " : "",
              settings.folder.empty() ? "" : "the folder must be shared (or use --meet), "),
          settings);
      add_gaps_for_missing_agents(join);
    }
    if (join) own_ = launch_local_agent();
  }

  std::vector<AgentConnection> connections() override {
    std::vector<AgentConnection> all = ConnectedAgents::connections();
    if (own_) {
      all.insert(all.begin(), own_->connections().front());
      for (const ConnectedAgent& caller : agents_) {
        if (caller.channel && !is_loopback(caller.dialled)) all.front().reached_at = caller.dialled;
      }
    }
    for (std::size_t agent = 0; agent < all.size(); ++agent) {
      all[agent].name =
          own_ && all[agent].channel == nullptr ? name_of_rank(agent) : hosts_[agent].name;
    }
    return all;
  }

 private:
  [[nodiscard]] std::string name_of_rank(std::size_t rank) const {
    return hosts_[rank].name.empty() ? fmt::format("rank {}", rank) : hosts_[rank].name;
  }

  void add_gaps_for_missing_agents(bool ranked) {
    for (std::size_t i = 0; ranked && i < agents_.size() && agents_.size() + 1 < hosts_.size();
         ++i) {
      if (agents_[i].rank > i + 1)
        agents_.emplace(agents_.begin() + static_cast<std::ptrdiff_t>(i));
    }
    agents_.resize(hosts_.size() - (ranked ? 1 : 0));
  }

  [[nodiscard]] std::string missing_agents(bool ranked) const {
    if (!ranked)
      return fmt::format("{} of {} agents", hosts_.size() - agents_.size(), hosts_.size());
    std::vector<std::string> names;
    for (std::uint32_t rank = 1; rank < hosts_.size(); ++rank) {
      const auto has_rank = [&](const ConnectedAgent& caller) { return caller.rank == rank; };
      if (std::none_of(agents_.begin(), agents_.end(), has_rank))
        names.push_back(name_of_rank(rank));
    }
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::vector<ClusterHost> hosts_;
  std::unique_ptr<Agents> own_;
};

}  // namespace

std::unique_ptr<Agents> await_agents(const std::vector<ClusterHost>& hosts, bool join,
                                     const RendezvousSettings& settings) {
  return std::make_unique<AwaitedAgents>(hosts, join, settings);
}

}  // namespace psbench::bench
