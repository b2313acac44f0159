#pragma once

#include <optional>
#include <vector>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/study/result_store.h"

namespace psbench::bench {

/// Where a check goes: the result file, which is kept up to date, then the other --out, --bad-hosts
/// and the terminal.
class CheckOutputs {
 public:
  /// Throws at once if one cannot be written, or would overwrite an input or another.
  explicit CheckOutputs(const Arguments& arguments);

  /// With --resume, the unfinished check in the result file. Throws UsageError if it was measured
  /// otherwise.
  [[nodiscard]] std::optional<results::Check> earlier_check(const results::Context& context) const;
  void note_change(results::Document& document);
  /// Whichever fails, the others are still written. A file is not replaced by an empty check.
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
