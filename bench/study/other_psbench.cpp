#include "psbench/bench/study/other_psbench.h"

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <optional>
#include <sstream>

#include "psbench/base/errors.h"
#include "psbench/base/json.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/system/redact.h"
#include "psbench/bench/system/shell_command.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/warnings.h"

namespace psbench::bench {
namespace {

// psbench times out by itself, so this limit only catches a command that is not psbench.
constexpr std::chrono::hours kLongestRepetition{1};

// Returns the JSON object that begins at `start`, if it is a result file.
std::optional<std::string> result_file_at(const std::string& output, std::size_t start) {
  // `srun --label` and `mpirun --tag-output` put the same prefix before every line.
  const std::size_t line = output.rfind('\n', start) + 1;
  std::istringstream text(boost::replace_all_copy(output.substr(start),
                                                  "\n" + output.substr(line, start - line), "\n"));
  try {
    Json object;
    text >> object;  // This stops at the object's end.
    if (object.value("format", Json()) != results::kFormatName) return std::nullopt;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
  return text.str().substr(0, text.tellg());
}

// A login script, `module load` or a launcher may print before and after the result.
std::optional<std::string> find_result_file(const std::string& output) {
  const std::size_t format = output.rfind(fmt::format("\"{}\"", results::kFormatName));
  if (format == std::string::npos) return std::nullopt;
  for (std::size_t start = format + 1; start-- > 0;) {
    if (output[start] != '{') continue;
    if (auto found = result_file_at(output, start)) return found;
  }
  return std::nullopt;
}

// The end of standard error, which usually gives the cause, as the tail of a message.
std::string error_tail(const ShellOutcome& outcome) {
  const std::string line = last_line(outcome.errors);
  return line.empty() ? "" : ": " + line;
}

results::Document read_outcome(const ShellOutcome& outcome) {
  const auto failure = [](const std::string& reason) {
    return results::Document{.cases = {{.status = results::status::kFailed, .reason = reason}}};
  };
  const std::optional<std::string> text = find_result_file(outcome.output);
  if (!text) {
    return failure(fmt::format("the command printed no whole result, and exited with status {}{}",
                               outcome.status, outcome.status == 0 ? "" : error_tail(outcome)));
  }
  try {
    results::Document document = results::parse_document(*text, "the command's result");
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
           each.kind == warning::kRetransmissions;
  });
  results::add_warnings(latest, context);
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
    // The shell quotes the word that it could not run, which may be a mistyped assignment.
    const std::string cause = error_tail(outcome);
    throw UsageError(fmt::format("cannot run '{}'{}; give the path of a psbench",
                                 without_secrets(command_),
                                 cause.find('=') == std::string::npos ? cause : ""));
  }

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
