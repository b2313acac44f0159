// compare and trend work on stored files.
#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "psbench/base/errors.h"
#include "psbench/bench/cli/verdict.h"
#include "psbench/bench/import/import.h"
#include "psbench/results/analysis/selection.h"

namespace psbench::bench {
namespace {

results::Document with_cases(results::Document document, const std::string& file) {
  if (document.check)
    throw UsageError(file + " holds a check, which compares only with another whole check");
  if (document.cases.empty())
    throw UsageError(file + " has no cases: " + document.error.value_or("measure it again"));
  return document;
}

results::Document read_side(const std::string& file) {
  return with_cases(read_results({file}), file);
}

results::FleetChanges report_changes(const Arguments& arguments,
                                     const std::vector<results::Document>& checks,
                                     const std::vector<std::string>& files,
                                     const std::vector<std::string>& warnings) {
  for (const char* flag : {"metric", "history", "strict"}) {
    if (arguments.has(flag))
      throw UsageError(fmt::format("--{} is for cases, and these are checks; drop it", flag));
  }
  Outputs outputs(arguments, results::format_names<results::FleetChanges>(), files);
  results::FleetChanges changes =
      results::find_fleet_changes(checks, read_criteria(arguments).threshold);
  results::append(changes.warnings, warnings);
  outputs.write([&](const std::string& format) { return results::render(changes, format); });
  return changes;
}

int compare_checks(const Arguments& arguments, std::vector<results::Document> sides,
                   const std::vector<std::string>& files) {
  for (std::size_t i = 0; i < sides.size(); ++i)
    sides[i].context.label = sides[i].context.label.value_or(files[i]);
  const results::FleetChanges changes = report_changes(arguments, sides, files, {});
  if (changes.hosts.empty()) return kExitFailed;
  return changes.declines.empty() ? kExitOk : kExitRegression;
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
  std::vector<results::Document> sides{read_results({files[0]}), read_results({files[1]})};
  if (sides[0].check && sides[1].check) return compare_checks(arguments, sides, files);
  for (std::size_t i = 0; i < sides.size(); ++i)
    sides[i] = with_cases(std::move(sides[i]), files[i]);
  // The new run may hold the very change in question, which must not pass for drift.
  const auto folder = arguments.text("history");
  const results::History history = folder ? read_history(*folder, files[1]) : results::History{};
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
  const bool gate = arguments.has("gate");
  results::History history = read_history(folders.front());
  // The gate would otherwise pass on an older run.
  if (gate && history.error_in_last_file)
    throw FileError("the gate cannot judge the last file: " + *history.error_in_last_file);
  if (std::ranges::any_of(history.runs, [](const auto& run) { return run.check.has_value(); })) {
    if (std::ranges::all_of(history.runs, [](const auto& run) { return run.cases.empty(); })) {
      const auto changes = report_changes(arguments, history.runs, history.files, history.warnings);
      return gate && !changes.declines.empty() ? kExitRegression : kExitOk;
    }
    history.warnings.emplace_back("left out the checks; give them a folder of their own");
  }
  Outputs outputs(arguments, results::format_names<results::TrendReport>(), history.files);
  const results::TrendReport report{results::find_trend(history, criteria),
                                    busbw_factors(history.runs), gate};
  // A terminal gets the history's own warnings on standard error, and so not below the table too.
  results::TrendReport for_terminal = report;
  for (const std::string& warning : std::exchange(for_terminal.trend.warnings, {}))
    std::cerr << "psbench: " << results::printable(results::with_readable_sizes(warning)) << "\n";
  outputs.write([&](const std::string& format) {
    return results::render(format == "table" ? for_terminal : report, format);
  });
  if (!gate) return kExitOk;
  if (std::ranges::any_of(report.trend.cases,
                          [](const auto& each) { return each.regression.has_value(); }))
    return kExitRegression;
  return report.trend.failed.empty() && report.trend.missing.empty() ? kExitOk : kExitFailed;
}

}  // namespace

Command compare_command() {
  std::vector<Flag> flags = verdict_flags();
  flags.push_back({"files", "BASE NEW",
                   "Two result files, of cases or of checks, or other tools' logs",
                   Flag::Kind::Positional});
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
  flags.push_back({"folder", "DIR", "A folder of result files or of other tools' logs",
                   Flag::Kind::Positional});
  flags.push_back(
      {"gate", "",
       "Exit 3 if the newest run is part of a recent regression, or far worse than its level",
       Flag::Kind::Switch});
  return {"trend", "Find the runs of a history at which each case's performance changed", flags,
          show_trend};
}

}  // namespace psbench::bench
