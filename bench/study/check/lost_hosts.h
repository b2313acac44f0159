#pragma once

#include <vector>

#include "psbench/bench/study/check/fleet.h"

namespace psbench::bench {

/// Reports each host whose agent is gone as unreachable, or as unchecked if it is not at fault.
void report_lost_hosts(const Fleet& fleet, std::vector<results::FleetFinding>& findings,
                       results::Check& check);

}  // namespace psbench::bench
