#include "psbench/results/report/comparison_formats.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "psbench/base/json.h"
#include "psbench/results/report/junit.h"
#include "psbench/results/report/marks.h"
#include "psbench/results/report/table.h"

namespace psbench::results {
namespace {

std::string interval_of(const CaseComparison& each) {
  if (!each.change_low || !each.change_high) return "";
  return format_change(*each.change_low) + " to " + format_change(*each.change_high);
}

std::string detail_of(const CaseComparison& each) {
  if (!each.baseline_limit || !each.candidate_limit) return each.detail;
  return fmt::format("the limit changed from {} to {}{}{}", *each.baseline_limit,
                     *each.candidate_limit, each.detail.empty() ? "" : "; ", each.detail);
}

Table table_of(const Comparison& comparison) {
  Table table{.columns = {{"case"},
                          {"baseline", true},
                          {"new", true},
                          {"change", true},
                          {"interval", true},
                          {"n", true},
                          {"verdict"},
                          {""},
                          {""}}};
  for (const CaseComparison& each : comparison.cases) {
    table.rows.push_back({each.name, each.baseline ? format_figure(*each.baseline) : "",
                          each.candidate ? format_figure(*each.candidate) : "",
                          each.change ? format_change(*each.change) : "", interval_of(each),
                          each.samples > 0 ? std::to_string(each.samples) : "", each.verdict,
                          marks_of(each.warnings), detail_of(each)});
  }
  table.drop_empty_columns();
  return table;
}

std::string summary_of(const Comparison& comparison) {
  std::vector<std::string> counts;
  for (const char* each :
       {verdict::kRegressed, verdict::kFailed, verdict::kMissing, verdict::kImproved,
        verdict::kUnchanged, verdict::kInconclusive, verdict::kSkipped}) {
    if (comparison.count(each) > 0)
      counts.push_back(fmt::format("{} {}", comparison.count(each), each));
  }
  return fmt::format(
      "{}. Metric: {} ({}); threshold {:g}%; the intervals hold together with {:g}% confidence.",
      fmt::join(counts, ", "), comparison.metric, comparison.unit, 100 * comparison.threshold,
      100 * comparison.confidence);
}

std::string junit(const Comparison& comparison, bool strict) {
  std::vector<JunitCase> cases;
  for (const CaseComparison& each : comparison.cases) {
    std::string element = "system-out";
    if (each.verdict == verdict::kInconclusive || each.verdict == verdict::kSkipped)
      element = "skipped";
    if (fails_as_regression(each, strict)) element = "failure";
    if (each.verdict == verdict::kFailed || each.verdict == verdict::kMissing) element = "error";
    std::string message = fmt::format("{} {} {} {}", with_marks(each.verdict, each.warnings),
                                      each.change ? format_change(*each.change) : "",
                                      interval_of(each), detail_of(each));
    // CI systems show a test's own text, and seldom its suite's.
    for (const Warning& own : each.warnings) message += " Warning: " + own.sentence;
    for (const std::string& shared : comparison.warnings) message += " Warning: " + shared + ".";
    cases.push_back({each.name, element, message});
  }
  return junit_suite("psbench." + comparison.metric, cases);
}

}  // namespace

std::string format_change(double change) {
  return change < 10 ? fmt::format("{:+.1f}%", 100 * change) : fmt::format("{:.3g}x", 1 + change);
}

std::string render_comparison(const Comparison& comparison, const std::string& format,
                              bool strict) {
  if (format == "json") return dump(comparison, 1) + "\n";
  if (format == "junit") return junit(comparison, strict);
  WarningSummary summary;
  for (const CaseComparison& each : comparison.cases) summary.add(each.name, each.warnings);
  std::vector<std::string> warnings = summary.lines();
  warnings.insert(warnings.end(), comparison.warnings.begin(), comparison.warnings.end());
  if (format == "markdown") {
    return fmt::format("**psbench:** {}\n\n{}\n{}", summary_of(comparison),
                       table_of(comparison).markdown(), markdown_warnings(warnings));
  }
  return table_of(comparison).text() + "\n" + wrap(summary_of(comparison)) +
         terminal_warnings(warnings);
}

}  // namespace psbench::results
