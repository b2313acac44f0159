#pragma once

#include "psbench/bench/control/job.h"
#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {

/// The stream counts that the NICs need. `streams=auto` uses them for large enough shards.
struct PortStreams {
  std::uint32_t to_fill = 1;  ///< The number of streams that saturates the bottleneck port.
  std::uint32_t nics = 1;     ///< The most NICs that are equally near to one task.
};

/// The facts that are known only once the tasks have been assigned to hosts.
struct Surroundings {
  bool one_host = false;
  PortStreams ports;
};

/// The bytes that `--chunk auto` stands for; 0 is a whole shard. Throws transport::Unavailable.
std::uint64_t auto_chunk_for(const CaseSpec& spec);

/// Chooses the algorithm and the number of streams again, for other surroundings.
void adapt(Workload& workload, const CaseSpec& spec, Surroundings surroundings);

/// Turns what the user asked for into what the tasks will do. Throws UsageError for parameters that
/// don't go together, and transport::Unavailable if the transport's module does not load.
Job make_job(const CaseSpec& spec, Surroundings surroundings = {});

/// Whether the workload may have several operations in flight.
bool can_pipeline(const Workload& workload);

}  // namespace psbench::bench
