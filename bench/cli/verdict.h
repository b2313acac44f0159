// What ab, compare and trend share: the criteria, the outputs and the exit status.
#pragma once

#include "psbench/base/output_file.h"
#include "psbench/bench/cli/command.h"
#include "psbench/results/analysis/comparison.h"

namespace psbench::bench {

/// `formats` is for the help.
std::vector<Flag> criteria_flags(const std::vector<std::string>& formats);
results::Criteria read_criteria(const Arguments& arguments);

/// Each --out in its format, and standard output, which gets a table unless it is asked for more.
class Outputs {
 public:
  /// Throws at once if one cannot be written, or would overwrite an input.
  Outputs(const Arguments& arguments, const std::vector<std::string>& formats,
          const std::vector<std::string>& inputs);

  void write(const std::function<std::string(const std::string& format)>& render);

 private:
  std::vector<std::pair<OutputFile, std::string>> files_;
};

/// criteria_flags() and --strict.
std::vector<Flag> verdict_flags();

/// Writes the comparison, and returns the exit status that it calls for.
int report_verdict(const results::Comparison& comparison, const Arguments& arguments,
                   Outputs& outputs);

}  // namespace psbench::bench
