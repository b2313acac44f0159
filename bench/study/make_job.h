#pragma once

#include "psbench/bench/control/job.h"
#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {

/// The facts that are known only once the tasks have been assigned to hosts.
struct Surroundings {
  bool one_host = false;
  /// Unless the user has set the streams, a large shard gets at least this many.
  std::uint32_t port_streams = 1;
};

/// Chooses the algorithm and the number of streams again, for other surroundings.
void adapt(Workload& workload, const CaseSpec& spec, Surroundings surroundings);

/// Turns what the user asked for into what the tasks will do. Throws UsageError for parameters that
/// don't go together, and transport::Unavailable if the transport's module does not load.
Job make_job(const CaseSpec& spec, Surroundings surroundings = {});

}  // namespace psbench::bench
