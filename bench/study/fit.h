// Whether the hosts have memory and descriptors enough.
#pragma once

#include <optional>
#include <string>

#include "psbench/bench/study/case_plan.h"

namespace psbench::bench {

struct Fit {
  std::uint64_t memory_bytes = 0;  ///< On the machine that needs most.
  std::uint32_t cpus = 1;          ///< Under the busiest agent, with one for each task and stream.
  std::optional<std::string> problem;  ///< With its fix.
};

Fit fit_of(const Job& job, const Layout& layout, const std::vector<AgentInfo>& agent_infos);

/// Throws UsageError.
void check_descriptors_for_agents(std::size_t agents);

}  // namespace psbench::bench
