#pragma once

#include <string_view>

#include "psbench/bench/traces/trace_values.h"

namespace psbench::bench {

/// Reads a pickle of protocol 2 or later that holds only plain data, and leaves out the values of
/// `skipped_key`. It runs nothing, and throws UsageError for any opcode that would build an object.
TraceJson read_pickle(std::string_view bytes, std::string_view skipped_key);

}  // namespace psbench::bench
