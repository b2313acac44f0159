// These are the pages of ab, compare and trend.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/formats.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// A conclusion names this many changes, and the table has the rest.
constexpr std::size_t kMostNamedChanges = 5;
constexpr std::size_t kShortHash = 9;

std::string format_change(std::optional<double> change) {
  if (!change) return "";
  return *change < 10 ? fmt::format("{:+.1f}%", 100 * *change)
                      : fmt::format("{:.3g}x", 1 + *change);
}

std::string change_interval(std::optional<double> low, std::optional<double> high) {
  return low && high ? format_change(low) + " to " + format_change(high) : "";
}

// People see a case under this name, with its figures multiplied by this factor.
struct Shown {
  std::string name;
  double factor = 1;

  [[nodiscard]] std::string figure(std::optional<double> value) const {
    return value ? format_figure(factor * *value) : "";
  }
};

Shown shown_as(const std::string& name, const std::string& metric, const BusbwFactors& factors) {
  if (metric != metrics().front().name || !factors.contains(name))
    return {with_readable_sizes(name)};
  return {with_readable_sizes(name) + " (busbw)", factors.at(name)};
}

Page page_with(const char* title, const std::string& summary, Lines changes, Lines warnings) {
  changes.resize(std::min(changes.size(), kMostNamedChanges));
  changes.insert(changes.begin(), summary);
  for (std::string& line : warnings) line = with_readable_sizes(line);
  return {.title = title, .conclusion = paragraphs(changes), .warnings = warnings};
}

std::string detail_of(const CaseComparison& each) {
  if (!each.baseline_limit || !each.candidate_limit) return each.detail;
  return fmt::format("the limit changed from {} to {}{}{}", *each.baseline_limit,
                     *each.candidate_limit, each.detail.empty() ? "" : "; ", each.detail);
}

std::string summary_of(const Comparison& comparison) {
  Lines counts;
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

Chart history_chart(const CaseTrend& trend, const Shown& shown, const std::string& unit) {
  Chart chart{shown.name, "run", unit, format_figure, marks_of(trend.warnings)};
  chart.lines = {{"each run's median", 0}, {"level", 4}};
  for (std::size_t i = 0; i < trend.points.size(); ++i) {
    const TrendPoint& point = trend.points[i];
    const auto at = [&](double value) {
      const double y = shown.factor * value;
      return Chart::Point{static_cast<double>(i), y, y, y};
    };
    chart.ticks.push_back({static_cast<double>(i), point.label.substr(0, kShortHash)});
    chart.lines[0].points.push_back(at(point.value));
    const bool ends_level = i == 0 || i + 1 == trend.points.size() ||
                            trend.points[i - 1].level != point.level ||
                            trend.points[i + 1].level != point.level;
    if (ends_level) chart.lines[1].points.push_back(at(point.level));
  }
  for (const ChangePoint& step : trend.steps)
    chart.lines[1].name +=
        fmt::format(", {} at {}", format_change(step.change), step.label.substr(0, kShortHash));
  return chart;
}

// Adds a row for each of the case's steps, or one row if it has none.
void add_trend_rows(Table& table, const CaseTrend& each, const Shown& shown) {
  const std::string runs = std::to_string(each.points.size());
  const std::string latest = shown.figure(each.points.back().value);
  for (const ChangePoint& step : each.steps) {
    const TrendPoint& point = each.points[step.index];
    table.rows.push_back(
        {shown.name, runs, step.label, point.date, shown.figure(each.points[step.index - 1].level),
         shown.figure(point.level), format_change(step.change),
         change_interval(step.change_low, step.change_high), latest, step.verdict,
         marks_of(step.warnings), fmt::format("{}", fmt::join(step.differences, "; "))});
  }
  if (each.steps.empty()) {
    table.rows.push_back({shown.name, runs, "", "", "", shown.figure(each.points.front().level), "",
                          "", latest,
                          each.points.size() < 6 ? "too few runs to tell" : "no change found",
                          marks_of(each.warnings), ""});
  }
}

}  // namespace

BusbwFactors busbw_factors(const Document& document) {
  BusbwFactors known;
  for (const Case& each : document.cases) {
    // A trend keeps an emulated case apart, under a longer name.
    if (each.busbw_mb_per_s)
      known[each.name] = known[each.name + " (emulated)"] = busbw_factor(each);
  }
  return known;
}

BusbwFactors busbw_factors(const std::vector<Document>& runs) {
  constexpr double kRounding = 1e-3;
  BusbwFactors known;
  std::set<std::string> varying;
  for (const Document& run : runs) {
    for (const auto& [name, factor] : busbw_factors(run)) {
      if (std::abs(known.try_emplace(name, factor).first->second / factor - 1) > kRounding)
        varying.insert(name);
    }
  }
  for (const std::string& name : varying) known.erase(name);
  return known;
}

Page page_of(const ComparisonReport& report) {
  const Comparison& comparison = report.comparison;
  Table table = Table::with_columns(
      {"case", "baseline", "new", "change", "interval", "n", "verdict", "", ""});
  Remarks summary;
  Lines regressions;
  for (const CaseComparison& each : comparison.cases) {
    Shown before = shown_as(each.name, comparison.metric, report.baseline);
    Shown after = shown_as(each.name, comparison.metric, report.candidate);
    // The verdict is on `mb_per_s`. It does not hold for busbw if the sides differ in their ranks.
    if (std::abs(after.factor / before.factor - 1) > comparison.threshold)
      before = after = {with_readable_sizes(each.name)};
    table.rows.push_back({before.name, before.figure(each.baseline), after.figure(each.candidate),
                          format_change(each.change),
                          change_interval(each.change_low, each.change_high),
                          each.samples > 0 ? std::to_string(each.samples) : "", each.verdict,
                          marks_of(each.warnings), detail_of(each)});
    summary.add(each.name, each.warnings);
    if (each.verdict == verdict::kRegressed)
      regressions.push_back(
          fmt::format("{} regressed: {}.", before.name, format_change(each.change)));
  }
  for (const std::string& line : comparison.warnings) summary.add("", line);
  Page page = page_with("psbench comparison", summary_of(comparison), regressions, summary.lines());
  page.sections = {{"Verdicts", "", {table}}};
  return page;
}

Page page_of(const TrendReport& report) {
  const Trend& trend = report.trend;
  Table table =
      Table::with_columns({"case", "runs", "changed at", "date", "before", trend.unit, "change",
                           "interval", "latest run", "verdict", "", "what else changed"});
  const Lines dispensable{"runs", "latest run", "date"};
  for (Table::Column& column : table.columns)
    column.dispensable = static_cast<int>(std::ranges::count(dispensable, column.title));
  Remarks summary;
  for (const std::string& line : trend.warnings) summary.add("", line);
  Lines changes;
  Parts changed;
  Parts steady;
  for (const CaseTrend& each : trend.cases) {
    const Shown shown = shown_as(each.name, trend.metric, report.factors);
    add_trend_rows(table, each, shown);
    (each.steps.empty() ? steady : changed).emplace_back(history_chart(each, shown, trend.unit));
    // A step's warnings come first, since they tell more.
    std::vector<Warning> warnings;
    for (const ChangePoint& step : each.steps) {
      add_new_kinds(warnings, step.warnings);
      changes.push_back(fmt::format("{} {} at {}: {}.", shown.name, step.verdict, step.label,
                                    format_change(step.change)));
    }
    add_new_kinds(warnings, each.warnings);
    summary.add(each.name, warnings);
  }
  const std::string count = fmt::format("Cases in which a change of {} was found: {} of {}.",
                                        trend.metric, changed.size(), trend.cases.size());
  Page page = page_with("psbench trend", count, changes, summary.lines());
  append(changed, steady);
  page.sections = {{"Changes", "Each row names the first run at the new level.", {table}},
                   {"History", "The cases that changed come first.", changed, 12}};
  return page;
}

std::string comparison_junit(const ComparisonReport& report) {
  std::vector<JunitCase> cases;
  for (const CaseComparison& each : report.comparison.cases) {
    std::string element = "system-out";
    if (each.verdict == verdict::kInconclusive || each.verdict == verdict::kSkipped)
      element = "skipped";
    if (fails_as_regression(each, report.strict)) element = "failure";
    if (each.verdict == verdict::kFailed || each.verdict == verdict::kMissing) element = "error";
    std::string message = fmt::format(
        "{} {} {} {}", with_marks(each.verdict, each.warnings), format_change(each.change),
        change_interval(each.change_low, each.change_high), detail_of(each));
    // CI systems show a test's own text, and seldom its suite's.
    for (const Warning& own : each.warnings) message += " Warning: " + own.sentence;
    for (const std::string& all : report.comparison.warnings) message += " Warning: " + all + ".";
    cases.push_back({each.name, element, message});
  }
  return junit_suite("psbench." + report.comparison.metric, cases);
}

}  // namespace psbench::results
