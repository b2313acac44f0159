// Tells the formats of traces apart by their contents. Both functions throw UsageError.
#pragma once

#include <istream>
#include <optional>
#include <string>

#include "psbench/bench/traces/rank_trace.h"

namespace psbench::bench {

/// Holds only one entry or event in memory at a time. Gives nothing for JSON of another kind.
std::optional<RankTrace> read_json_trace(std::istream& stream);
RankTrace read_pickled_trace(const std::string& bytes);

}  // namespace psbench::bench
