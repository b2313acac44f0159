// ab, compare and trend share their criteria, their outputs and their exit status.
#pragma once

#include "psbench/base/output_file.h"
#include "psbench/bench/cli/command.h"
#include "psbench/results/report/formats.h"

namespace psbench::bench {

/// Makes the --format flag, whose help lists the formats.
Flag format_flag(const std::vector<std::string>& formats, const char* fallback = "table");

std::vector<Flag> criteria_flags(const std::vector<std::string>& formats);
results::Criteria read_criteria(const Arguments& arguments);

/// Writes each --out in its format. Standard output gets a table, unless a flag asks for another.
class Outputs {
 public:
  /// Throws at once if one cannot be written, or would overwrite an input.
  Outputs(const Arguments& arguments, const std::vector<std::string>& formats,
          const std::vector<std::string>& inputs);

  void write(const std::function<std::string(const std::string& format)>& render);

 private:
  std::vector<std::pair<OutputFile, std::string>> files_;
};

/// Adds --strict to criteria_flags().
std::vector<Flag> verdict_flags();

/// Writes the comparison, and returns the exit status that it calls for.
int report_verdict(results::ComparisonReport report, const Arguments& arguments, Outputs& outputs);

}  // namespace psbench::bench
