#include "psbench/bench/suite/other_psbench.h"

#include <fmt/format.h>

#include <algorithm>

#include "psbench/bench/error.h"
#include "psbench/bench/system/shell_command.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"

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
  } catch (const results::FileError& error) {
    return failure(fmt::format("exit status {}; {}; {}", outcome.status, error.what(),
                               last_line(outcome.errors)));
  }
}

}  // namespace

std::vector<std::string> flags_for(const results::Params& params,
                                   const std::set<std::string>& given_keys) {
  const auto defaults = results::settings_of({});
  std::vector<std::string> flags;
  for (std::size_t i = 0; auto [key, value] : results::settings_of(params)) {
    const bool is_default = value == defaults[i++].second;
    std::replace(key.begin(), key.end(), '_', '-');
    // A model sets the size itself.
    if (key == "data-mb" && !params.model.empty() && !given_keys.contains(key)) continue;
    if (!is_default || (given_keys.contains(key) && !value.empty()))
      flags.push_back(fmt::format("--{}={}", key, value));
  }
  for (const auto& [key, value] : params.options)
    flags.push_back(fmt::format("--set={}={}", key, value));
  return flags;
}

void OtherPsbench::measure(const results::Params& wanted, results::Case& measured) {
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
