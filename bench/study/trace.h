#pragma once

#include <string>
#include <vector>

#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

struct TraceFile {
  std::string text;  ///< In Chrome's trace event format, which Perfetto opens too.
  std::uint64_t dropped = 0;
};

/// Makes a trace that shows each task as a process, and each of its links as a thread.
TraceFile make_trace_file(const Workload& workload, const std::vector<protocol::Report>& reports);

}  // namespace psbench::bench
