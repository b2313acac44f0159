// What run, sweep and reproduce share: from chosen cases to a result file and an exit status.
#pragma once

#include "psbench/bench/cli/case_flags.h"
#include "psbench/results/report/report.h"

namespace psbench::bench {

std::vector<Flag> measuring_flags();

struct Measuring {
  CaseChoice choice;
  bool ceilings = false;
  /// Finished cases from other files, to be kept with these.
  std::vector<results::Case> guests;
  std::string (*render)(const results::Report& report) = nullptr;
};

int measure_and_report(const Arguments& arguments, const Measuring& measuring);

}  // namespace psbench::bench
