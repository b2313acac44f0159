#include "psbench/bench/suite/other_psbench.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>

#include "psbench/bench/cluster/shell_command.h"
#include "psbench/bench/error.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"

namespace psbench::bench {
namespace {

// psbench ends its own stalls, so this only catches a command that is something else.
constexpr std::chrono::hours kLongestRepetition{1};

// Only what is not at its default, so that the command line's own flags stand.
std::vector<std::string> flags_for(const results::Params& params) {
  const results::Params defaults;
  std::vector<std::string> flags;
  const auto add = [&](const char* flag, auto member) {
    if (params.*member != defaults.*member)
      flags.push_back(fmt::format("--{}={}", flag, params.*member));
  };
  add("transport", &results::Params::transport);
  add("strategy", &results::Params::strategy);
  add("ps", &results::Params::ps);
  add("workers", &results::Params::workers);
  add("data-mb", &results::Params::data_mb);
  for (auto [key, value] : results::unusual_settings(params)) {
    std::replace(key.begin(), key.end(), '_', '-');
    flags.push_back(fmt::format("--{}={}", key, value));
  }
  for (const auto& [key, value] : params.options)
    flags.push_back(fmt::format("--set={}={}", key, value));
  return flags;
}

std::string last_line(const std::string& text) {
  const std::string trimmed = boost::trim_copy(text);
  return trimmed.substr(trimmed.rfind('\n') + 1);
}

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

void OtherPsbench::measure(results::Case& measured) {
  constexpr int kNotExecutable = 126;
  constexpr int kNotFound = 127;
  std::vector<std::string> arguments = flags_for(measured.params);
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  arguments.insert(arguments.end(), {"--repetitions=1", "--out=-"});
  const ShellOutcome outcome = run_shell_command(command_, arguments, kLongestRepetition);
  if (outcome.status == kNotExecutable || outcome.status == kNotFound) {
    throw UsageError(fmt::format("cannot run '{}': {}; give the path of a psbench", command_,
                                 last_line(outcome.errors)));
  }

  results::Document document = read_outcome(outcome);
  if (!document.context.hosts.empty()) context_ = document.context;
  results::Case& latest = document.cases.front();
  latest.name = measured.name;
  latest.params = measured.params;
  latest.repetitions.insert(latest.repetitions.begin(), measured.repetitions.begin(),
                            measured.repetitions.end());
  measured = std::move(latest);
}

}  // namespace psbench::bench
