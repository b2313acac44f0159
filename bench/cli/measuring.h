// What the measuring commands share: from chosen cases to a result file and an exit status.
#pragma once

#include <functional>

#include "psbench/bench/cli/case_flags.h"
#include "psbench/bench/study/runner.h"
#include "psbench/results/report/report.h"

namespace psbench::bench {

struct Measuring {
  using Changed = std::function<void(const results::Case&)>;
  /// Measures the document's planned cases, of which the first are those of `specs`. It calls
  /// changed(case) whenever one has changed and the document is whole.
  using Conduct = std::function<void(Runner& runner, const std::vector<CaseSpec>& specs,
                                     results::Document& document, const Changed& changed)>;

  CaseChoice choice;
  /// Finished cases from other files, to be kept with these.
  std::vector<results::Case> imported;
  /// How the cases are measured, for the result file.
  results::Facts method;
  Conduct conduct;
  std::function<std::string(const results::Report&)> render = results::render_table;
};

/// Reads a command's own flags. `counts` are for read_case_flags().
using PrepareMeasuring = std::function<Measuring(Arguments& arguments, const TaskCounts& counts)>;

/// Without the hosts, the launcher and the method.
results::Context make_context(const Arguments& arguments);

/// Adds the flags for hosts and output to the command's own.
Command measuring_command(const std::string& name, const std::string& help, std::vector<Flag> flags,
                          const PrepareMeasuring& prepare);

}  // namespace psbench::bench
