#include "psbench/bench/control/start_barrier.h"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

bool needs_start_barrier(const Layout& layout) {
  std::set<std::size_t> agents;
  for (const auto* locations : {&layout.servers, &layout.workers}) {
    for (const TaskLocation& location : *locations) agents.insert(location.agent);
  }
  return agents.size() > 1;
}

// This searches each connected component breadth-first. Any two of its tasks are joined through the
// root, so twice the depth bounds the diameter.
std::uint32_t start_barrier_rounds(const Workload& workload) {
  const std::unique_ptr<Pattern> pattern = make_pattern(workload);
  std::map<TaskId, std::size_t> hops;
  std::size_t rounds = 0;
  for (const TaskId root : workload.tasks()) {
    if (!hops.try_emplace(root, 0).second) continue;
    std::vector<TaskId> group{root};
    for (std::size_t next = 0; next < group.size(); ++next) {
      const TaskId task = group[next];
      for (const LinkPlan& link : pattern->plan(task).links) {
        if (hops.try_emplace(link.peer, hops.at(task) + 1).second) group.push_back(link.peer);
      }
    }
    rounds = std::max(rounds, std::min(2 * hops.at(group.back()), group.size() - 1));
  }
  return static_cast<std::uint32_t>(rounds);
}

}  // namespace psbench::bench
