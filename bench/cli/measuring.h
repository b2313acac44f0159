// What the measuring commands share: from chosen cases to a result file and an exit status.
#pragma once

#include <functional>

#include "psbench/bench/cli/case_flags.h"
#include "psbench/bench/suite/runner.h"
#include "psbench/results/report/report.h"

namespace psbench::bench {

struct Measuring {
  /// Measures the document's planned cases. It may call save() whenever the document is whole.
  using Conduct = std::function<void(Runner& runner, results::Document& document,
                                     const std::function<void()>& save)>;

  CaseChoice choice;
  /// Finished cases from other files, to be kept with these.
  std::vector<results::Case> guests;
  /// How the cases are measured, for the result file.
  results::Facts method;
  Conduct conduct;
  std::function<std::string(const results::Report&)> render = results::render_table;
};

/// Reads a command's own flags. `defaults` are for read_case_flags().
using PrepareMeasuring = std::function<Measuring(Arguments& arguments, const Grid& defaults)>;

/// Adds the flags for hosts and output to the command's own.
Command measuring_command(const std::string& name, const std::string& help, std::vector<Flag> flags,
                          const PrepareMeasuring& prepare);

}  // namespace psbench::bench
