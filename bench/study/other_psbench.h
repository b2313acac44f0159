#pragma once

#include <set>
#include <string>
#include <vector>

#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// A psbench that the user names by a shell command line: another build, or other settings.
class OtherPsbench {
 public:
  /// `flags` are passed to every run. A parameter at its default is passed only if it is among
  /// `given_keys`, so that it does not override a flag in `command`.
  OtherPsbench(std::string command, std::vector<std::string> flags,
               std::set<std::string> given_keys)
      : command_(std::move(command)),
        flags_(std::move(flags)),
        given_keys_(std::move(given_keys)) {}

  /// Adds a repetition to the case, which is then "ok", or else marks it failed or skipped.
  /// The case gets the parameters that really ran. Throws UsageError if the command cannot be
  /// started or refuses its flags, and Interrupted.
  void measure(const CaseSpec& wanted, results::Case& measured);

  /// The words of the command that tell the loader, or psbench, where to find libraries.
  [[nodiscard]] std::vector<std::string> library_settings() const;

  /// Returns the context of the latest run.
  [[nodiscard]] const results::Context& context() const { return context_; }

 private:
  std::string command_;
  std::vector<std::string> flags_;
  std::set<std::string> given_keys_;
  results::Context context_;
};

}  // namespace psbench::bench
