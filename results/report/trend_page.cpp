// The page and the JUnit of trend.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/change_text.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

constexpr std::size_t kShortHash = 9;

// A commit's hash is known by its first digits, but any other label may differ only in its last.
std::string short_label(const std::string& label) {
  return label.find_first_not_of("0123456789abcdef") == std::string::npos && label.size() >= 40
             ? label.substr(0, kShortHash)
             : label;
}

Chart history_chart(const CaseTrend& trend, const ShownCase& shown) {
  Chart chart{shown.name, "run", shown.unit, format_figure, marks_of(trend.warnings)};
  chart.lines = {{"each run's median", 0}, {"level", 4}};
  for (std::size_t i = 0; i < trend.points.size(); ++i) {
    const TrendPoint& point = trend.points[i];
    const auto at = [&](double value) {
      const double y = shown.factor * value;
      return Chart::Point{static_cast<double>(i), y, y, y};
    };
    chart.ticks.push_back({static_cast<double>(i), short_label(point.label)});
    chart.lines[0].points.push_back(at(point.value));
    const bool ends_level = i == 0 || i + 1 == trend.points.size() ||
                            trend.points[i - 1].level != point.level ||
                            trend.points[i + 1].level != point.level;
    if (ends_level) chart.lines[1].points.push_back(at(point.level));
  }
  for (const ChangePoint& step : trend.steps) {
    chart.events.push_back(
        {static_cast<double>(step.index),
         fmt::format("{} at {}", format_change(step.change), short_label(step.label))});
  }
  return chart;
}

// Adds a row for each of the case's steps, or one row if it has none.
void add_trend_rows(Table& table, const CaseTrend& each, const ShownCase& shown) {
  const std::string runs = std::to_string(each.points.size());
  const std::string latest = each.in_newest_run ? shown.figure(each.points.back().value) : "";
  for (const ChangePoint& step : each.steps) {
    const TrendPoint& point = each.points[step.index];
    table.rows.push_back({shown.name, runs, short_label(step.label), point.date,
                          shown.figure(each.points[step.index - 1].level),
                          shown.figure(point.level), format_change(step.change),
                          change_interval(step.change_low, step.change_high), latest, step.verdict,
                          marks_of(step.warnings),
                          fmt::format("{}", fmt::join(step.differences, "; "))});
  }
  if (each.steps.empty()) {
    const char* verdict = each.points.size() < 6 ? "too few runs to tell" : "no change found";
    table.rows.push_back({shown.name, runs, "", "", "", shown.figure(each.points.front().level), "",
                          "", latest, each.regression ? "the newest run is far worse" : verdict,
                          marks_of(each.warnings), ""});
  }
}

// One commit often changes many cases, as it does all the sizes of a collective. The table has no
// rows unless some run changed several.
Table steps_by_run(const Trend& trend) {
  std::map<std::tuple<std::string, std::string, std::string>, std::vector<double>> changes;
  for (const CaseTrend& each : trend.cases) {
    for (const ChangePoint& step : each.steps)
      changes[{each.points[step.index].date, step.label, step.verdict}].push_back(step.change);
  }
  Table table = Table::with_columns({"changed at", "date", "verdict", "cases", "change"});
  if (std::ranges::all_of(changes, [](const auto& each) { return each.second.size() == 1; }))
    return table;
  for (const auto& [run, all] : changes) {
    const auto& [date, label, verdict] = run;
    const auto [least, most] = std::ranges::minmax(all);
    table.rows.push_back({short_label(label), date, verdict,
                          fmt::format("{} of {}", all.size(), trend.cases.size()),
                          all.size() > 1 ? change_interval(least, most) : format_change(least)});
  }
  return table;
}

Parts gate_verdict(const Trend& trend, Lines failing) {
  const std::size_t count = failing.size();
  failing.resize(std::min(count, kMostNamedChanges));
  failing.push_back(
      count + trend.failed.size() + trend.missing.size() == 0
          ? "The newest run passes the gate."
          : fmt::format(
                "The newest run does not pass the gate: {} regressed, {} failed{}.", count,
                trend.failed.size(),
                trend.missing.empty() ? "" : fmt::format(", {} missing", trend.missing.size())));
  return paragraphs(failing);
}

}  // namespace

Page page_of(const TrendReport& report) {
  const Trend& trend = report.trend;
  const bool by_latency = std::ranges::any_of(
      trend.cases, [&](const CaseTrend& each) { return each.metric != trend.metric; });
  Table table = Table::with_columns({"case", "runs", "changed at", "date", "before",
                                     trend.unit + (by_latency ? " or us" : ""), "change",
                                     "interval", "latest run", "verdict", "", "what else changed"});
  const Lines dispensable{"runs", "latest run", "date"};
  for (Table::Column& column : table.columns)
    column.dispensable = static_cast<int>(std::ranges::count(dispensable, column.title));
  Remarks summary;
  for (const std::string& line : trend.warnings) summary.add("", line);
  Lines changes;
  Lines failing;
  Parts changed;
  Parts steady;
  for (const CaseTrend& each : trend.cases) {
    const ShownCase shown = shown_as(each.name, each.metric, trend.metric, report.factors);
    add_trend_rows(table, each, shown);
    (each.steps.empty() && !each.regression ? steady : changed)
        .emplace_back(history_chart(each, shown));
    if (each.regression && report.gate)
      failing.push_back(fmt::format("{} fails the gate: {}.", shown.name, *each.regression));
    // A step's warnings come first, since they tell more.
    std::vector<Warning> warnings;
    for (const ChangePoint& step : each.steps) {
      add_new_kinds(warnings, step.warnings);
      changes.push_back(fmt::format("{} {} at {}: {}.", shown.name, step.verdict,
                                    short_label(step.label), format_change(step.change)));
    }
    add_new_kinds(warnings, each.warnings);
    summary.add(each.name, warnings);
  }
  const std::string count = fmt::format(
      "Cases in which a change of {} was found: {} of {}.",
      trend.metric + (by_latency ? " or latency" : ""),
      std::ranges::count_if(trend.cases, [](const CaseTrend& each) { return !each.steps.empty(); }),
      trend.cases.size());
  Page page = page_of_changes("psbench trend", count, changes, summary.lines());
  if (report.gate) append(page.conclusion, gate_verdict(trend, failing));
  append(changed, steady);
  page.sections = {{"Changes by run", "", {steps_by_run(trend)}},
                   {"Changes", "Each row names the first run at the new level.", {table}},
                   {"History", "The cases that changed come first.", changed, 12}};
  return page;
}

std::string trend_junit(const TrendReport& report) {
  std::map<std::string, const char*> errors;
  for (const std::string& name : report.trend.failed) errors[name] = "it failed in the newest run";
  for (const std::string& name : report.trend.missing) errors[name] = "the newest run lacks it";
  std::vector<JunitCase> cases;
  for (const auto& [name, message] : errors) cases.push_back({name, "error", message});
  for (const CaseTrend& each : report.trend.cases) {
    if (errors.contains(each.name)) continue;
    cases.push_back({each.name, each.regression ? "failure" : "system-out",
                     each.regression.value_or("no recent regression")});
    for (const Warning& own : each.warnings) cases.back().message += " Warning: " + own.sentence;
  }
  return junit_suite("psbench.trend." + report.trend.metric, cases);
}

}  // namespace psbench::results
