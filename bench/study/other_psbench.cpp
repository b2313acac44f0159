#include "psbench/bench/study/other_psbench.h"

#include <fmt/format.h>

#include <optional>
#include <sstream>

#include "psbench/base/errors.h"
#include "psbench/bench/import/import.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/system/redact.h"
#include "psbench/bench/system/shell_command.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/warnings.h"

namespace psbench::bench {
namespace {

// psbench times out by itself, so this limit only catches a command that is not psbench.
constexpr std::chrono::hours kLongestRepetition{1};

results::Document read_outcome(const ShellOutcome& outcome) {
  const auto failure = [](const std::string& reason) {
    return results::Document{.cases = {{.status = results::status::kFailed, .reason = reason}}};
  };
  try {
    // A login script, `module load` or a launcher may print before and after the result.
    std::optional<results::Document> printed = last_result_in(outcome.output);
    if (!printed) {
      return failure(fmt::format("the command printed no whole result, and exited with status {}{}",
                                 outcome.status, outcome.status == 0 ? "" : error_tail(outcome)));
    }
    results::Document document = std::move(*printed);
    if (document.error) return failure(*document.error);
    if (document.cases.size() != 1) return failure("the command line must run one case");
    const bool claims_success = document.cases.front().status == results::status::kOk;
    if (claims_success && outcome.status != 0)
      return failure(fmt::format("exit status {}", outcome.status));
    return document;
  } catch (const FileError& error) {
    return failure(error.what());
  }
}

// Gives `latest` the repetitions, counters and warnings of all launches so far, as in one run.
void add_earlier_launches(const results::Case& earlier, const results::Context& context,
                          results::Case& latest) {
  namespace warning = results::warning;
  latest.repetitions.insert(latest.repetitions.begin(), earlier.repetitions.begin(),
                            earlier.repetitions.end());
  if (latest.status != results::status::kOk) return;
  for (const auto& [host, counters] : earlier.counters)
    results::accumulate(latest.counters[host], counters);
  results::summarise(latest);
  results::add_new_kinds(latest.warnings, earlier.warnings);
  // These warnings depend on how many launches were affected, so they are derived again.
  std::erase_if(latest.warnings, [](const results::Warning& each) {
    return each.kind == warning::kDisturbed || each.kind == warning::kPartlyDisturbed ||
           each.kind == warning::kRetransmissions || each.kind == warning::kOverloaded;
  });
  results::add_warnings(latest, context);
}

}  // namespace

void OtherPsbench::measure(const CaseSpec& wanted, results::Case& measured) {
  std::vector<std::string> arguments = flags_for(wanted, given_keys_);
  arguments.insert(arguments.end(), flags_.begin(), flags_.end());
  arguments.insert(arguments.end(), {"--repetitions=1", "--out=-"});
  const ShellOutcome outcome =
      run_benchmark_command(command_, arguments, kLongestRepetition, "give the path of a psbench");
  if (outcome.status == kExitUsage) {
    throw UsageError(fmt::format("'{}' refuses {}{}", without_secrets(command_), measured.name,
                                 error_tail(outcome)));
  }

  results::Document document = read_outcome(outcome);
  if (!document.context.hosts.empty()) context_ = document.context;
  results::Case& latest = document.cases.front();
  // The command failed before it planned a case.
  if (latest.name.empty()) latest.params = measured.params;
  latest.name = measured.name;
  latest.named_params = measured.named_params;
  add_earlier_launches(measured, document.context, latest);
  measured = std::move(latest);
}

std::vector<std::string> OtherPsbench::library_settings() const {
  std::vector<std::string> settings;
  std::istringstream words(command_);
  for (std::string word; words >> word;) {
    for (const char* name : {"LD_LIBRARY_PATH=", "LD_PRELOAD=", "PSBENCH_MODULE_PATH="}) {
      if (word.find(name) != std::string::npos) settings.push_back(word);
    }
  }
  return settings;
}

}  // namespace psbench::bench
