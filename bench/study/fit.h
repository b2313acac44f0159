// Estimates whether the hosts have enough memory and file descriptors for a case.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "psbench/bench/control/deployment.h"
#include "psbench/bench/study/case_plan.h"

namespace psbench::bench {

struct Fit {
  std::uint64_t memory_bytes = 0;  ///< The most memory that any one machine needs.
  std::uint32_t cpus = 1;  ///< The CPUs that the busiest agent needs: one per task and stream.
  std::optional<std::string> problem;  ///< Why the case does not fit, and how to fix that.
  std::map<std::string, std::uint64_t> bytes_on_machine;
  /// The key is the machine and the pool's id.
  std::map<std::pair<std::string, std::string>, std::uint64_t> bytes_in_pool;
};

/// `fit` is that of a job that runs at the same time, whose memory counts too.
Fit fit_of(const Job& job, const Layout& layout, const std::vector<AgentInfo>& agent_infos,
           Fit fit = {});

/// Says what is lacking if the links need more of /dev/shm than the probes found free.
std::optional<std::string> lack_of_dev_shm(const Deployment& deployment,
                                           const std::vector<AgentInfo>& agent_infos);

/// Throws UsageError.
void check_descriptors_for_agents(std::size_t agents);

}  // namespace psbench::bench
