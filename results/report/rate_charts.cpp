#include "psbench/results/report/rate_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/results/error.h"

namespace psbench::results {
namespace {

constexpr std::size_t kMostPanels = 12;

std::string plain_number(double value) { return fmt::format("{:.4g}", value); }

std::string size_label(double bytes) {
  const bool binary = std::fmod(bytes, 1024) == 0 && std::fmod(bytes, 1000) != 0;
  if (binary)
    return bytes >= 1 << 20 ? plain_number(bytes / (1 << 20)) + " MiB"
                            : plain_number(bytes / 1024) + " KiB";
  return bytes >= 1e5 ? fmt::format("{:g} MB", bytes / 1e6) : fmt::format("{:g} kB", bytes / 1e3);
}

// Without the dimension's ticks, which the caller knows.
Chart chart_of(const Report& report, const Group& group,
               const std::function<double(const Entry&)>& x_of) {
  std::map<std::size_t, Chart::Line> lines;
  for (const Entry* entry : group.entries) {
    const Estimate rate = entry->result->mb_per_s.value_or(Estimate{});
    const std::size_t style = style_of(report, entry->series);
    lines.try_emplace(style, Chart::Line{entry->series, style})
        .first->second.points.push_back({x_of(*entry), rate.median, rate.ci_low, rate.ci_high});
  }
  Chart chart{.title = group.title, .y_title = "MB/s"};
  for (auto& [style, line] : lines) {
    std::sort(line.points.begin(), line.points.end(),
              [](const auto& a, const auto& b) { return a.x < b.x; });
    chart.lines.push_back(std::move(line));
  }
  return chart;
}

// For a report in which no number varies: the contestants beside each other.
std::vector<Chart> contestant_charts(const Report& report) {
  std::vector<Chart> charts;
  for (const Group& group : group_by(
           report.entries(), [](const Entry& e) { return e.result->mb_per_s ? e.workload : ""; })) {
    Chart& chart = charts.emplace_back(chart_of(report, group, [&](const Entry& e) {
      return static_cast<double>(style_of(report, e.series));
    }));
    for (const Chart::Line& line : chart.lines)
      chart.ticks.push_back({static_cast<double>(line.style), line.name});
  }
  return charts;
}

}  // namespace

const std::vector<Dimension>& dimensions() {
  static const std::vector<Dimension> all{
      {"ps", "servers", [](const Case& c) -> double { return c.params.ps; }, plain_number},
      {"data_mb", "size", [](const Case& c) { return std::round(c.params.data_mb * kBytesPerMb); },
       size_label},
      {"chunk", "chunk", [](const Case& c) { return static_cast<double>(c.chunk_bytes); },
       size_label},
      {"workers", "workers", [](const Case& c) -> double { return c.params.workers; },
       plain_number}};
  return all;
}

std::size_t style_of(const Report& report, const std::string& series) {
  return std::find(report.series().begin(), report.series().end(), series) -
         report.series().begin();
}

std::vector<Chart> rate_charts(const Report& report, const Dimension& dimension) {
  const auto others = [&](const Entry& entry) {
    return entry.result->mb_per_s && dimension.value(*entry.result) > 0
               ? describe_workload(*entry.result, {dimension.key})
               : "";
  };
  std::vector<Chart> charts;
  for (const Group& group : group_by(report.entries(), others)) {
    Chart chart = chart_of(report, group,
                           [&](const Entry& e) { return std::log2(dimension.value(*e.result)); });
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
    if (const auto& soak = entry.result->soak) charts.push_back(soak_chart(entry.name, *soak));
  }
  for (const Dimension& dimension : dimensions()) {
    if (charts.empty()) charts = rate_charts(report, dimension);
  }
  if (charts.empty()) charts = contestant_charts(report);
  if (charts.empty()) throw FileError("no case has a rate to draw; try --format table");
  if (charts.size() > kMostPanels) {
    charts[kMostPanels - 1].title +=
        fmt::format(" (and {} more: use --format html)", charts.size() - kMostPanels);
    charts.resize(kMostPanels);
  }
  return svg_document(charts);
}

}  // namespace psbench::results
