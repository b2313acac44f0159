// All measuring commands share this path from chosen cases to a result file and an exit status.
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
  /// These finished cases come from other files, and are saved with the new ones.
  std::vector<results::Case> imported;
  /// The result file records this description of how the cases are measured.
  results::Facts method;
  Conduct conduct;
  std::function<results::Page(const results::Report&)> page = [](const results::Report& report) {
    return page_of(report);
  };
};

/// Reads a command's own flags. `counts` are for read_case_flags().
using PrepareMeasuring = std::function<Measuring(Arguments& arguments, const TaskCounts& counts)>;

/// The caller adds the hosts, the launcher and the method.
results::Context make_context(const Arguments& arguments);

/// Adds the flags for hosts and output to the command's own.
Command measuring_command(const std::string& name, const std::string& help, std::vector<Flag> flags,
                          const PrepareMeasuring& prepare);

}  // namespace psbench::bench
