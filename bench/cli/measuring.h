// What run, sweep and reproduce share: from chosen cases to a result file and an exit status.
#pragma once

#include <functional>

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

/// `prepare` reads the command's own flags. With `--out -`, even its errors come out as JSON.
int measure_and_report(Arguments arguments, const std::function<Measuring(Arguments&)>& prepare);

/// A new result file's, without its hosts.
results::Context make_context(const Arguments& arguments);

}  // namespace psbench::bench
