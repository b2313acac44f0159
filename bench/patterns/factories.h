// The functions that make the patterns. Each is defined in its pattern's file.
#pragma once

#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

using MakePattern = std::unique_ptr<Pattern>(const Workload& workload, const Strategy& strategy);

MakePattern make_parameter_server, make_vector_collective, make_alltoall, make_alltoallv,
    make_sendrecv, make_streamed_sendrecv, make_hybrid, make_pairs, make_schedule;

/// Makes a push whose workers rest before each operation. The rest is no part of the latency.
std::unique_ptr<Pattern> make_paced_push(const Workload& workload, double rest_seconds);

}  // namespace psbench::bench
