// The flags that say which cases to measure.
#pragma once

#include <set>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/suite/parameters.h"

namespace psbench::bench {

std::vector<Flag> case_flags();

struct CaseChoice {
  std::vector<Axis> axes;
  bool all_transports = false;  ///< Those that cannot run are then skipped without complaint.
};

/// With `lists`, commas separate values and a repeated --set key adds one.
CaseChoice read_case_flags(const Arguments& arguments, bool lists);

}  // namespace psbench::bench
