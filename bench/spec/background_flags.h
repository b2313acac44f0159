// Reads the value of --background, which holds the flags of another case. Both functions throw
// UsageError.
#pragma once

#include <string>

#include "psbench/bench/spec/sweep.h"

namespace psbench::bench {

/// Returns an axis of one value for each flag.
Grid grid_of_background(const std::string& flags);

/// Respells the flags with single spaces, so that a case's name does not depend on how they were
/// spaced or quoted.
std::string tidy_flags(const std::string& flags);

}  // namespace psbench::bench
