#include <fmt/format.h>

#include <algorithm>

#include <fmt/ranges.h>
#include "psbench/base/json.h"
#include "psbench/results/analysis/trend.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/chart.h"
#include "psbench/results/report/comparison_formats.h"
#include "psbench/results/report/html_page.h"
#include "psbench/results/report/marks.h"

namespace psbench::results {
namespace {

Table table_of(const Trend& trend) {
  Table table{.columns = {{"case"},
                          {"runs", true, 1},
                          {"changed at"},
                          {"date", false, 3},
                          {"before", true},
                          {trend.unit, true},
                          {"change", true},
                          {"interval", true},
                          {"latest run", true, 2},
                          {"verdict"},
                          {""},
                          {"what else changed"}}};
  for (const CaseTrend& each : trend.cases) {
    const std::string runs = std::to_string(each.points.size());
    const std::string latest = format_figure(each.points.back().value);
    for (const Step& step : each.steps) {
      const TrendPoint& point = each.points[step.index];
      table.rows.push_back(
          {each.name, runs, step.label, point.date,
           format_figure(each.points[step.index - 1].level), format_figure(point.level),
           format_change(step.change),
           format_change(step.change_low) + " to " + format_change(step.change_high), latest,
           step.verdict, marks_of(step.warnings),
           fmt::format("{}", fmt::join(step.differences, "; "))});
    }
    if (each.steps.empty()) {
      table.rows.push_back({each.name, runs, "", "", "", format_figure(each.points.front().level),
                            "", "", latest,
                            each.points.size() < 6 ? "too few runs to tell" : "no change found",
                            marks_of(each.warnings), ""});
    }
  }
  table.drop_empty_columns();
  return table;
}

// The sentences for the table's marks. A step's come first, since they tell more.
std::vector<std::string> case_warnings_of(const Trend& trend) {
  WarningSummary summary;
  for (const CaseTrend& each : trend.cases) {
    std::vector<Warning> warnings;
    for (const Step& step : each.steps) add_new_kinds(warnings, step.warnings);
    add_new_kinds(warnings, each.warnings);
    summary.add(each.name, warnings);
  }
  return summary.lines();
}

std::vector<std::string> all_warnings_of(const Trend& trend) {
  std::vector<std::string> lines = case_warnings_of(trend);
  lines.insert(lines.begin(), trend.warnings.begin(), trend.warnings.end());
  return lines;
}

Chart chart_of(const CaseTrend& trend, const std::string& unit) {
  constexpr std::size_t kShortHash = 9;
  Chart chart{.title = trend.name,
              .x_title = "run",
              .y_title = unit,
              .lines = {{with_marks("each run's median", trend.warnings), 0}, {"level", 4}}};
  for (std::size_t i = 0; i < trend.points.size(); ++i) {
    const TrendPoint& point = trend.points[i];
    const auto x = static_cast<double>(i);
    chart.ticks.push_back({x, point.label.substr(0, kShortHash)});
    chart.lines[0].points.push_back({x, point.value, point.value, point.value});
    const bool ends_level = i == 0 || i + 1 == trend.points.size() ||
                            trend.points[i - 1].level != point.level ||
                            trend.points[i + 1].level != point.level;
    if (ends_level) chart.lines[1].points.push_back({x, point.level, point.level, point.level});
  }
  for (const Step& step : trend.steps)
    chart.lines[1].name +=
        fmt::format(", {} at {}", format_change(step.change), step.label.substr(0, kShortHash));
  return chart;
}

// The cases that changed come first.
std::vector<Chart> charts_of(const Trend& trend) {
  std::vector<Chart> charts;
  for (const bool changed : {true, false}) {
    for (const CaseTrend& each : trend.cases) {
      if (each.steps.empty() != changed) charts.push_back(chart_of(each, trend.unit));
    }
  }
  return charts;
}

std::string page_of(const Trend& trend) {
  Table table = table_of(trend);
  for (auto& row : table.rows) std::transform(row.begin(), row.end(), row.begin(), escape_xml);
  HtmlPage page;
  page.add_section("Changes", "Each names the first run at the new level.", {html_table(table)}, 1);
  page.add_section("History", "The cases that changed come first.", svg_elements(charts_of(trend)),
                   12);
  std::string warnings;
  for (const std::string& warning : all_warnings_of(trend))
    warnings += fmt::format(R"(<p class="warning">{}</p>)", escape_xml(warning));
  return page.finish("psbench trend", warnings);
}

}  // namespace

std::string render_trend(const Trend& trend, const std::string& format) {
  if (format == "json") return dump(trend, 1) + "\n";
  if (format == "html") return page_of(trend);
  if (format == "svg") return svg_document(charts_of(trend));
  if (format == "markdown")
    return table_of(trend).markdown() + "\n" + markdown_warnings(all_warnings_of(trend));
  // A terminal gets the history's own warnings on standard error.
  return table_of(trend).text() + terminal_warnings(case_warnings_of(trend));
}

}  // namespace psbench::results
