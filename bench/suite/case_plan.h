// From what the user asked for to what will run, refusing what cannot.
#pragma once

#include "psbench/bench/cluster/job.h"
#include "psbench/results/model.h"

namespace psbench::bench {

/// Throws UsageError for parameters that don't go together, and transport::Unavailable if the
/// transport's module does not load.
Job make_job(const results::Params& params, std::uint16_t starting_port);

/// Throws UsageError unless the host has the memory and the descriptors for these tasks.
void check_fit(const Job& job, const std::vector<TaskId>& tasks, const results::Host& host);

/// Fills in what is known of a case before it runs on this host.
void describe_plan(const Job& job, const results::Host& host, const Topology& topology,
                   results::Case& planned);

}  // namespace psbench::bench
