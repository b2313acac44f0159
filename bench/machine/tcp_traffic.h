// What the kernel knows of this process's open TCP connections, whichever library made them.
// Each function takes a system call for each descriptor.
#pragma once

#include <cstdint>
#include <map>

#include "psbench/results/format/counters.h"

namespace psbench::bench {

/// The bytes acknowledged by peers plus the bytes received.
std::uint64_t tcp_bytes_delivered();

/// The "tcp/" counters so far, by descriptor.
using TcpSample = std::map<int, results::Counters>;
TcpSample sample_tcp();

/// The counters between two samples, over the connections that carried data in that time.
results::Counters tcp_counted_between(const TcpSample& before, const TcpSample& after);

}  // namespace psbench::bench
