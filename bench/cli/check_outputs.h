#pragma once

#include <optional>
#include <vector>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/study/result_store.h"

namespace psbench::bench {

/// Keeps a check's result file up to date. At the end it also writes the other --out files,
/// --bad-hosts and the terminal's report.
class CheckOutputs {
 public:
  /// Throws at once if one cannot be written, or would overwrite an input or another.
  explicit CheckOutputs(const Arguments& arguments);

  /// With --resume, reads the unfinished check in the result file. Throws UsageError if that was
  /// measured with other flags.
  [[nodiscard]] std::optional<results::Check> earlier_check(const results::Context& context) const;
  void note_change(results::Document& document);
  /// If one output fails, the others are still written. A file is not replaced by an empty check.
  void finish(results::Document& document);

 private:
  struct Rendering {
    OutputFile file;
    std::string format;
  };

  bool resumes_;
  std::string result_file_;
  std::optional<ResultStore> store_;
  std::vector<Rendering> renderings_;
  std::optional<OutputFile> bad_hosts_;
  bool takes_standard_output_ = false;
};

}  // namespace psbench::bench
