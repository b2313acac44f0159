// compare and trend work on stored files.
#include <iostream>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/results/analysis/selection.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

results::Document read_side(const std::string& file) {
  results::Document document = results::read_document(file);
  if (document.cases.empty())
    throw UsageError(file + " has no cases: " + document.error.value_or("measure it again"));
  return document;
}

int compare_selections(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("files");
  const auto baseline = arguments.text("baseline");
  const auto candidate = arguments.text("candidate");
  if (!baseline || !candidate || files.empty() || files.size() > 2) {
    throw UsageError(
        "give one or two files and both sides, as in `psbench compare r.json --baseline tcp "
        "--candidate shm`");
  }
  if (arguments.has("history"))
    throw UsageError(
        "--history follows one case over time; drop it, or --baseline and --candidate");
  const results::Criteria criteria = read_criteria(arguments);
  const auto [first, second] = results::pair_cases({read_side(files.front()), *baseline},
                                                   {read_side(files.back()), *candidate});
  Outputs outputs(arguments, results::format_names<results::ComparisonReport>(), files);
  return report_verdict({files.size() == 1 ? results::compare_interleaved(first, second, criteria)
                                           : results::compare_stored(first, second, criteria, {}),
                         busbw_factors(first), busbw_factors(second)},
                        arguments, outputs);
}

int compare_files(const Arguments& arguments) {
  if (arguments.has("baseline") || arguments.has("candidate")) return compare_selections(arguments);
  const std::vector<std::string> files = arguments.all("files");
  if (files.size() != 2) {
    throw UsageError(
        "name two result files, as in `psbench compare base.json new.json`, or choose "
        "cases within one by --baseline and --candidate");
  }
  const results::Criteria criteria = read_criteria(arguments);
  const std::vector<results::Document> sides{read_side(files[0]), read_side(files[1])};
  // The new run may hold the very change in question, which must not pass for drift.
  const auto folder = arguments.text("history");
  const results::History history =
      folder ? results::read_history(*folder, files[1]) : results::History{};
  std::vector<std::string> inputs = history.files;
  inputs.insert(inputs.end(), files.begin(), files.end());
  Outputs outputs(arguments, results::format_names<results::ComparisonReport>(), inputs);
  results::Comparison comparison =
      results::compare_stored(sides[0], sides[1], criteria, history.runs);
  results::append(comparison.warnings, history.warnings);
  return report_verdict({comparison, busbw_factors(sides[0]), busbw_factors(sides[1])}, arguments,
                        outputs);
}

int show_trend(const Arguments& arguments) {
  const std::vector<std::string> folders = arguments.all("folder");
  if (folders.size() != 1)
    throw UsageError("name one folder of result files, as in `psbench trend history/`");
  const results::Criteria criteria = read_criteria(arguments);
  const results::History history = results::read_history(folders.front());
  Outputs outputs(arguments, results::format_names<results::TrendReport>(), history.files);
  const results::TrendReport report{results::find_trend(history, criteria),
                                    busbw_factors(history.runs)};
  // A terminal gets the history's own warnings on standard error, and so not below the table too.
  results::TrendReport for_terminal = report;
  for (const std::string& warning : std::exchange(for_terminal.trend.warnings, {}))
    std::cerr << "psbench: " << results::printable(results::with_readable_sizes(warning)) << "\n";
  outputs.write([&](const std::string& format) {
    return results::render(format == "table" ? for_terminal : report, format);
  });
  return kExitOk;
}

}  // namespace

Command compare_command() {
  std::vector<Flag> flags = verdict_flags();
  flags.push_back({"files", "BASE NEW", "Two result files", Flag::Kind::Positional});
  flags.push_back(
      {"baseline", "CASES",
       "The baseline's cases, in the first file: a transport, KEY=VALUE,... or a case's name"});
  flags.push_back(
      {"candidate", "CASES",
       "The cases to compare with them. Two cases pair up if all their other settings match"});
  flags.push_back({"history", "DIR", "Earlier result files, which show how much runs drift"});
  return {"compare", "Check a stored run against another for regressions", flags, compare_files};
}

Command trend_command() {
  std::vector<Flag> flags = criteria_flags(results::format_names<results::TrendReport>());
  flags.push_back({"folder", "DIR", "A folder of result files", Flag::Kind::Positional});
  return {"trend", "Find where each case's level changed in a history of runs", flags, show_trend};
}

}  // namespace psbench::bench
