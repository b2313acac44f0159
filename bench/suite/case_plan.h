// What a case says of itself before it runs.
#pragma once

#include "psbench/bench/cluster/job.h"
#include "psbench/bench/cluster/protocol.h"
#include "psbench/bench/layout/cluster.h"
#include "psbench/results/model.h"

namespace psbench::bench {

/// An agent's host. One that has not been reached yet has only a name, and no memory.
using Site = protocol::Welcome;

bool on_one_host(const Layout& layout, const std::vector<Site>& sites);

/// Fills in what is known of a case before it runs.
void describe_plan(const Job& job, const Layout& layout, const std::vector<Site>& sites,
                   results::Case& planned);
/// After describe_plan(), for a case that runs on this host.
void describe_pinning(const Job& job, const results::Host& host, const Topology& topology,
                      results::Case& planned);

}  // namespace psbench::bench
