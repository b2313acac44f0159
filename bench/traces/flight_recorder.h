// Reads the dump of PyTorch's flight recorder.
#pragma once

#include "psbench/bench/traces/trace_values.h"

namespace psbench::bench {

/// Reads one item of "entries".
void add_recorder_entry(const TraceJson& entry, RankTrace& trace);
/// Reads "pg_config".
void add_recorder_groups(const TraceJson& groups, RankTrace& trace);

}  // namespace psbench::bench
