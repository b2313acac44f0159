// compare and trend, which work on stored files.
#include <iostream>

#include "psbench/base/errors.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/results/analysis/selection.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/trend.h"
#include "psbench/results/report/comparison_formats.h"
#include "psbench/results/report/escape.h"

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
  Outputs outputs(arguments, results::kComparisonFormats, files);
  return report_verdict(files.size() == 1 ? results::compare_interleaved(first, second, criteria)
                                          : results::compare_stored(first, second, criteria, {}),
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
  Outputs outputs(arguments, results::kComparisonFormats, inputs);
  results::Comparison comparison =
      results::compare_stored(sides[0], sides[1], criteria, history.runs);
  comparison.warnings.insert(comparison.warnings.end(), history.warnings.begin(),
                             history.warnings.end());
  return report_verdict(comparison, arguments, outputs);
}

int show_trend(const Arguments& arguments) {
  const std::vector<std::string> folders = arguments.all("folder");
  if (folders.size() != 1)
    throw UsageError("name one folder of result files, as in `psbench trend history/`");
  const results::Criteria criteria = read_criteria(arguments);
  const results::History history = results::read_history(folders.front());
  Outputs outputs(arguments, results::kTrendFormats, history.files);
  const results::Trend trend = results::find_trend(history, criteria);
  for (const std::string& warning : trend.warnings)
    std::cerr << "psbench: " << results::printable(warning) << "\n";
  outputs.write([&](const std::string& format) { return results::render_trend(trend, format); });
  return kExitOk;
}

}  // namespace

Command compare_command() {
  std::vector<Flag> flags = verdict_flags();
  flags.push_back({"files", "BASE NEW", "Two result files", Flag::Kind::Positional});
  flags.push_back({"baseline", "CASES",
                   "Set these cases, of one file or the first, against others: a transport, "
                   "KEY=VALUE,... or a case's name"});
  flags.push_back({"candidate", "CASES", "The others. Cases pair if they are alike in all else"});
  flags.push_back({"history", "DIR", "Earlier result files, which show how much runs drift"});
  return {"compare", "Check a stored run against another for regressions", flags, compare_files};
}

Command trend_command() {
  std::vector<Flag> flags = criteria_flags(results::kTrendFormats);
  flags.push_back({"folder", "DIR", "A folder of result files", Flag::Kind::Positional});
  return {"trend", "Find where each case's level changed in a history of runs", flags, show_trend};
}

}  // namespace psbench::bench
