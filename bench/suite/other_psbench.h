#pragma once

#include <string>
#include <vector>

#include "psbench/results/model.h"

namespace psbench::bench {

/// A psbench that the user names by a shell command line: another build, or other settings.
class OtherPsbench {
 public:
  /// `flags` go to every run.
  OtherPsbench(std::string command, std::vector<std::string> flags)
      : command_(std::move(command)), flags_(std::move(flags)) {}

  /// Adds a repetition to the case, which is then "ok", or else marks it failed or skipped.
  /// Throws UsageError if the command cannot be started, and Interrupted.
  void measure(results::Case& measured);

  /// Of the latest run.
  [[nodiscard]] const results::Context& context() const { return context_; }

 private:
  std::string command_;
  std::vector<std::string> flags_;
  results::Context context_;
};

}  // namespace psbench::bench
