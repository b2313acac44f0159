#include "psbench/bench/study/other_psbench.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/base/errors.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/system/shell_command.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

// psbench ends its own stalls, so this only catches a command that is something else.
constexpr std::chrono::hours kLongestRepetition{1};

results::Document read_outcome(const ShellOutcome& outcome) {
  const auto failure = [](const std::string& reason) {
    return results::Document{.cases = {{.status = results::status::kFailed, .reason = reason}}};
  };
  try {
    results::Document document = results::parse_document(outcome.output, "its output");
    if (document.error) return failure(*document.error);
    if (document.cases.size() != 1) return failure("the command line must run one case");
    const bool claims_success = document.cases.front().status == results::status::kOk;
    if (claims_success && outcome.status != 0)
      return failure(fmt::format("exit status {}", outcome.status));
    return document;
  } catch (const FileError& error) {
    return failure(fmt::format("exit status {}; {}; {}", outcome.status, error.what(),
                               last_line(outcome.errors)));
  }
}

}  // namespace

void OtherPsbench::measure(const CaseSpec& wanted, results::Case& measured) {
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  std::vector<std::string> arguments = flags_for(wanted, given_keys_);
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  arguments.insert(arguments.end(), {"--repetitions=1", "--out=-"});
  const ShellOutcome outcome = run_shell_command(command_, arguments, kLongestRepetition);
  if (outcome.status == kNotExecutable || outcome.status == kNotFound) {
    throw UsageError(fmt::format("cannot run '{}': {}; give the path of a psbench", command_,
                                 last_line(outcome.errors)));
  }

  if (outcome.status == kExitUsage) {
    throw UsageError(
        fmt::format("'{}' refuses {}: {}", command_, measured.name, last_line(outcome.errors)));
  }

  results::Document document = read_outcome(outcome);
  if (!document.context.hosts.empty()) context_ = document.context;
  results::Case& latest = document.cases.front();
  if (latest.name.empty()) latest.params = measured.params;  // It never got as far as a case.
  latest.name = measured.name;
  latest.repetitions.insert(latest.repetitions.begin(), measured.repetitions.begin(),
                            measured.repetitions.end());
  measured = std::move(latest);
}

}  // namespace psbench::bench
