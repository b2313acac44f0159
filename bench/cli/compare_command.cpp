// compare and trend, which work on stored files.
#include <iostream>

#include "psbench/bench/cli/gate.h"
#include "psbench/bench/error.h"
#include "psbench/results/file.h"
#include "psbench/results/regression/comparison_formats.h"
#include "psbench/results/regression/trend.h"
#include "psbench/results/report/escape.h"

namespace psbench::bench {
namespace {

int compare_files(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("files");
  if (files.size() != 2)
    throw UsageError("name two result files, as in `psbench compare base.json new.json`");
  const results::Criteria criteria = read_criteria(arguments);

  std::vector<results::Document> sides;
  for (const std::string& file : files) {
    if (sides.emplace_back(results::read_document(file)).cases.empty()) {
      throw UsageError(file + " has no cases: " + sides.back().error.value_or("measure it again"));
    }
  }
  // The new run may hold the very change in question, which must not pass for drift.
  const auto folder = arguments.text("history");
  const results::History history =
      folder ? results::read_history(*folder, files[1]) : results::History{};
  std::vector<std::string> inputs = history.files;
  inputs.insert(inputs.end(), files.begin(), files.end());
  const Outputs outputs(arguments, results::kComparisonFormats, inputs);
  results::Comparison comparison =
      results::compare_stored(sides[0], sides[1], criteria, history.runs);
  comparison.warnings.insert(comparison.warnings.end(), history.warnings.begin(),
                             history.warnings.end());
  return close_gate(comparison, arguments, outputs);
}

int show_trend(const Arguments& arguments) {
  const std::vector<std::string> folders = arguments.all("folder");
  if (folders.size() != 1)
    throw UsageError("name one folder of result files, as in `psbench trend history/`");
  const results::Criteria criteria = read_criteria(arguments);
  const results::History history = results::read_history(folders.front());
  const Outputs outputs(arguments, results::kTrendFormats, history.files);
  const results::Trend trend = results::find_trend(history, criteria);
  for (const std::string& warning : trend.warnings)
    std::cerr << "psbench: " << results::printable(warning) << "\n";
  outputs.write([&](const std::string& format) { return results::render_trend(trend, format); });
  return kExitOk;
}

}  // namespace

Command compare_command() {
  std::vector<Flag> flags = gate_flags();
  flags.push_back({"files", "BASE NEW", "Two result files", Flag::Kind::Positional});
  flags.push_back({"history", "DIR", "Earlier result files, which show how much runs drift"});
  return {"compare", "Check a stored run against another for regressions", flags, compare_files};
}

Command trend_command() {
  std::vector<Flag> flags = criteria_flags(results::kTrendFormats);
  flags.push_back({"folder", "DIR", "A folder of result files", Flag::Kind::Positional});
  return {"trend", "Find where each case's level changed in a history of runs", flags, show_trend};
}

}  // namespace psbench::bench
