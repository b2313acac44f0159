// For agents that mpirun, srun, an orchestrator or a person has started.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/bench/launch/called_agents.h"
#include "psbench/bench/launch/launchers.h"

namespace psbench::bench {
namespace {

class AwaitedAgents final : public CalledAgents {
 public:
  AwaitedAgents(const std::vector<ClusterHost>& hosts, bool join, const MeetingSettings& settings)
      : hosts_(hosts) {
    callers_ = Meeting(settings).wait_for(hosts.size() - (join ? 1 : 0));
    if (callers_.size() + (join ? 1 : 0) < hosts.size()) {
      throw LaunchFailure(fmt::format(
          "{} did not come to {} in {:g} s; {}every host must reach this one, and a slow start "
          "needs a longer --start-timeout; to run alone, set PSBENCH_ALONE=1",
          absentees(join), settings.place(), settings.seconds,
          settings.folder.empty() ? "" : "the folder must be shared (or use --meet), "));
    }
    if (join) own_ = launch_local_agent();
  }

  std::vector<AgentLine> lines() override {
    std::vector<AgentLine> all = CalledAgents::lines();
    if (own_) {
      all.insert(all.begin(), own_->lines().front());
      for (const Caller& caller : callers_) {
        if (!is_loopback(caller.dialled)) all.front().reached_at = caller.dialled;
      }
    }
    for (std::size_t agent = 0; agent < all.size(); ++agent) all[agent].name = hosts_[agent].name;
    return all;
  }

 private:
  [[nodiscard]] std::string absentees(bool ranked) const {
    if (!ranked)
      return fmt::format("{} of {} agents", hosts_.size() - callers_.size(), hosts_.size());
    std::vector<std::string> names;
    for (std::uint32_t rank = 1; rank < hosts_.size(); ++rank) {
      const auto has_rank = [&](const Caller& caller) { return caller.rank == rank; };
      if (std::none_of(callers_.begin(), callers_.end(), has_rank))
        names.push_back(hosts_[rank].name.empty() ? fmt::format("rank {}", rank)
                                                  : hosts_[rank].name);
    }
    return fmt::format("{}", fmt::join(names, ", "));
  }

  std::vector<ClusterHost> hosts_;
  std::unique_ptr<Agents> own_;
};

}  // namespace

std::unique_ptr<Agents> await_agents(const std::vector<ClusterHost>& hosts, bool join,
                                     const MeetingSettings& settings) {
  return std::make_unique<AwaitedAgents>(hosts, join, settings);
}

}  // namespace psbench::bench
