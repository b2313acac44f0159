#include "psbench/results/report/rate_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/base/errors.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/figures.h"
#include "psbench/results/report/marks.h"

namespace psbench::results {
namespace {

constexpr std::size_t kMostPanels = 12;

std::string plain_number(double value) { return fmt::format("{:.4g}", value); }

// Without the dimension's ticks, which the caller knows.
Chart chart_of(const Report& report, const Group& group,
               const std::function<double(const Entry&)>& x_of, const Quantity& quantity) {
  std::map<std::size_t, Chart::Line> lines;
  std::map<std::size_t, std::vector<Warning>> warnings;
  for (const Entry* entry : group.entries) {
    Chart::Point point = quantity.of(*entry->result);
    point.x = x_of(*entry);
    const std::size_t style = style_of(report, entry->series);
    lines.try_emplace(style, Chart::Line{entry->series, style})
        .first->second.points.push_back(point);
    add_new_kinds(warnings[style], entry->result->warnings);
  }
  Chart chart{.title = group.title, .y_title = quantity.unit};
  for (auto& [style, line] : lines) {
    std::sort(line.points.begin(), line.points.end(),
              [](const auto& a, const auto& b) { return a.x < b.x; });
    line.name = with_marks(line.name, warnings[style]);
    chart.lines.push_back(std::move(line));
  }
  return chart;
}

// For a report in which no number varies: the series beside each other.
std::vector<Chart> series_charts(const Report& report) {
  std::vector<Chart> charts;
  for (const Group& group : group_by(
           report.entries(), [](const Entry& e) { return e.result->mb_per_s ? e.workload : ""; })) {
    Chart& chart = charts.emplace_back(chart_of(
        report, group,
        [&](const Entry& e) { return static_cast<double>(style_of(report, e.series)); }, kRate));
    for (const Chart::Line& line : chart.lines)
      chart.ticks.push_back({static_cast<double>(line.style), line.name});
  }
  return charts;
}

}  // namespace

const Quantity kRate{"MB/s", [](const Case& shown) {
                       const Estimate rate = shown.mb_per_s.value_or(Estimate{});
                       return Chart::Point{
                           .y = rate.median, .low = rate.ci_low, .high = rate.ci_high};
                     }};

const Quantity kLatency{"microseconds", [](const Case& shown) {
                          const Latency latency = shown.latency_us.value_or(Latency{});
                          return Chart::Point{
                              .y = latency.p50, .low = latency.p50, .high = latency.p99};
                        }};

const Quantity kMessageRate{"thousand messages a second", [](const Case& shown) {
                              const double thousands = shown.messages_per_s.value_or(0) / 1000;
                              const Estimate rate = shown.mb_per_s.value_or(Estimate{.median = 1});
                              return Chart::Point{.y = thousands,
                                                  .low = thousands * rate.ci_low / rate.median,
                                                  .high = thousands * rate.ci_high / rate.median};
                            }};

const std::vector<Dimension>& dimensions() {
  static const std::vector<Dimension> all{
      {"ps", "servers", [](const Case& c) -> double { return c.params.ps; }, plain_number},
      {"data_mb", "size", [](const Case& c) { return std::round(c.params.data_mb * kBytesPerMb); },
       format_rough_size},
      {"chunk", "chunk", [](const Case& c) { return static_cast<double>(c.chunk_bytes); },
       format_rough_size},
      {"workers", "workers", [](const Case& c) -> double { return c.params.workers; },
       plain_number}};
  return all;
}

std::size_t style_of(const Report& report, const std::string& series) {
  return std::find(report.series().begin(), report.series().end(), series) -
         report.series().begin();
}

std::vector<Chart> charts_by(const Report& report, const Dimension& dimension,
                             const Quantity& quantity) {
  const auto others = [&](const Entry& entry) {
    return quantity.of(*entry.result).y > 0 && dimension.value(*entry.result) > 0
               ? describe_workload(*entry.result, {dimension.key})
               : "";
  };
  std::vector<Chart> charts;
  for (const Group& group : group_by(report.entries(), others)) {
    Chart chart = chart_of(
        report, group, [&](const Entry& e) { return std::log2(dimension.value(*e.result)); },
        quantity);
    const auto has_slope = [](const Chart::Line& line) {
      return line.points.front().x < line.points.back().x;
    };
    if (std::none_of(chart.lines.begin(), chart.lines.end(), has_slope)) continue;
    std::set<double> values;
    for (const Entry* entry : group.entries) values.insert(dimension.value(*entry->result));
    for (const double value : values)
      chart.ticks.push_back({std::log2(value), dimension.label(value)});
    chart.x_title = dimension.title;
    charts.push_back(std::move(chart));
  }
  return charts;
}

std::string render_svg(const Report& report) {
  std::vector<Chart> charts;
  for (const Entry& entry : report.entries()) {
    if (const auto& soak = entry.result->soak)
      charts.push_back(soak_chart(with_marks(entry.name, entry.result->warnings), *soak));
  }
  for (const Dimension& dimension : dimensions()) {
    if (charts.empty()) charts = charts_by(report, dimension);
  }
  if (charts.empty()) charts = series_charts(report);
  if (charts.empty()) throw FileError("no case has a rate to draw; try --format table");
  if (charts.size() > kMostPanels) {
    charts[kMostPanels - 1].title +=
        fmt::format(" (and {} more: use --format html)", charts.size() - kMostPanels);
    charts.resize(kMostPanels);
  }
  return svg_document(charts);
}

}  // namespace psbench::results
