#pragma once

#include "psbench/bench/cluster/job.h"
#include "psbench/results/model.h"

namespace psbench::bench {

/// From what the user asked for to what the tasks will do. Throws UsageError for parameters that
/// don't go together, and transport::Unavailable if the transport's module does not load.
Job make_job(const results::Params& params);

}  // namespace psbench::bench
