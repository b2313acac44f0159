#pragma once

#include "psbench/bench/study/check/fleet.h"

namespace psbench::bench {

/// Returns the best transport that drives NICs directly on every host, or the spec's if none does.
/// Notes in `check` why a better one was passed over.
std::string choose_transport(Fleet& fleet, const CaseSpec& spec, results::Check& check);

/// Reports the RDMA ports that a check should have used but did not: on the hosts that can open
/// them if `accessible`, and otherwise on those that cannot.
void report_unused_rdma_ports(const Fleet& fleet, bool accessible, results::Check& check);

}  // namespace psbench::bench
