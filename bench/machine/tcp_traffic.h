// What the kernel knows of this process's open TCP connections, whichever library made them.
// Each function takes a system call for each descriptor.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/results/format/counters.h"

namespace psbench::bench {

/// The bytes acknowledged by peers plus the bytes received.
std::uint64_t tcp_bytes_delivered();

/// The "tcp/" counters so far, by descriptor.
using TcpSample = std::map<int, results::Counters>;
TcpSample sample_tcp();

/// The counters between two samples, over the connections that carried data in that time.
results::Counters tcp_counted_between(const TcpSample& before, const TcpSample& after);

struct TcpConnection {
  std::string local;
  std::string peer;
  /// The time in which it had unacknowledged data that only the network held back.
  double blocked_seconds = 0;
  PSBENCH_FIELDS(local, peer, blocked_seconds)
};

/// The connections that were open at both samples, and still are.
std::vector<TcpConnection> tcp_connections_between(const TcpSample& before, const TcpSample& after);

}  // namespace psbench::bench
