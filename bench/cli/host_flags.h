// The flags that say where cases run, and how agents get there.
#pragma once

#include <optional>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/spec/sweep.h"
#include "psbench/bench/study/runner.h"

namespace psbench::bench {

std::vector<Flag> host_flags();

/// read_cluster() returns the hosts of --hosts or --cluster, the ranks of this job, a nameless host
/// for each of --agents or --condor, or nothing. Neither function starts or contacts anything. Both
/// throw UsageError and FileError.
Cluster read_cluster(const Arguments& arguments);
RunnerSettings read_host_flags(const Arguments& arguments, const Cluster& cluster,
                               RunnerSettings settings = {});

/// A cluster's roles set the default --ps and --workers, and its hosts set a collective's ranks.
TaskCounts default_counts(const Cluster& cluster);

/// Under mpirun and its like, all processes but the first are agents. This does their work and
/// returns their exit status. It returns nothing in the process that coordinates.
std::optional<int> serve_if_follower(const Arguments& arguments);

/// Acts as serve_if_follower(), but only under mpirun. mpirun does not forward the environment, so
/// a rank may not know the transport until it has met rank 0. mpirun also ends all ranks if rank 0
/// refuses a flag.
std::optional<int> serve_before_reading_cases(const Arguments& arguments);

}  // namespace psbench::bench
