// These flags say how often cases are repeated.
#pragma once

#include "psbench/bench/cli/measuring.h"

namespace psbench::bench {

/// Appends the sampling flags to a command's own.
std::vector<Flag> with_sampling_flags(std::vector<Flag> flags);

/// Measures the chosen cases in turns, showing progress.
Measuring read_sampling_flags(const Arguments& arguments, CaseChoice choice, bool ceilings);

}  // namespace psbench::bench
