// These throw UsageError unless the hosts have memory and descriptors enough.
#pragma once

#include "psbench/bench/suite/case_plan.h"

namespace psbench::bench {

void check_fit(const Job& job, const Layout& layout, const std::vector<Site>& sites);
void check_descriptors_for_agents(std::size_t agents);

}  // namespace psbench::bench
