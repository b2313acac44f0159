// The flags that say which cases to measure.
#pragma once

#include <set>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/spec/sweep.h"

namespace psbench::bench {

/// With `lists`, the flags include a sweep file and --group.
std::vector<Flag> case_flags(bool lists);

struct CaseChoice {
  std::vector<CaseSpec> cases;
  std::set<std::string> given_keys;
  /// Only "all" selected these transports, so it is no error if they cannot run.
  std::set<std::string> optional_transports;
};

/// With `lists`, commas and ranges give several values, and a repeated --set key adds one. A sweep
/// file's settings are added to the arguments that lack them.
CaseChoice read_case_flags(Arguments& arguments, bool lists, const TaskCounts& counts = {});

CaseChoice read_one_case(Arguments& arguments, const TaskCounts& counts);

}  // namespace psbench::bench
