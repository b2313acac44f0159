#include "psbench/results/report/rate_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/marks.h"

namespace psbench::results {
namespace {

constexpr std::size_t kUnfoldedCharts = 4;

// A dimension is a parameter that can be a chart's horizontal axis.
struct Dimension {
  std::string key;
  std::string title;
  double (*value)(const Case& result);
  std::string (*label)(double value);
};

std::string plain_number(double value) { return fmt::format("{:.0f}", value); }

const std::vector<Dimension> kDimensions{
    {"ps", "servers", [](const Case& c) -> double { return c.params.ps; }, plain_number},
    {"data_mb", "size", [](const Case& c) { return std::round(c.params.data_mb * kBytesPerMb); },
     format_rough_size},
    {"chunk", "chunk", [](const Case& c) { return static_cast<double>(c.chunk_bytes); },
     format_rough_size},
    {"workers", "workers", [](const Case& c) -> double { return c.params.workers; }, plain_number}};

// A quantity is a figure that can be a chart's vertical axis. It is 0 for a case that lacks it.
struct Quantity {
  const char* title;
  std::string (*label)(double value);
  Estimate (*of)(const Case& result);
};

Estimate latency_range(const Case& shown) {
  const Latency latency = shown.latency_us.value_or(Latency{});
  return {latency.p50, latency.p50, latency.p99};
}

Estimate message_rate(const Case& shown) {
  const Estimate rate = shown.mb_per_s.value_or(Estimate{.median = 1});
  return scaled_by(rate, shown.messages_per_s.value_or(0) / rate.median);
}

constexpr Quantity kRate{nullptr, format_byte_rate, shown_rate};
constexpr Quantity kLatency{"latency", format_duration_us, latency_range};
constexpr Quantity kMessageRate{"messages a second", format_count, message_rate};

// The caller adds the horizontal axis.
Chart chart_of(const Group& group, const std::function<double(const Entry&)>& x_of,
               const Quantity& quantity) {
  std::map<std::size_t, Chart::Line> lines;
  std::vector<Warning> warnings;
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    const Estimate y = quantity.of(shown);
    Chart::Line& line =
        lines.try_emplace(entry->style, Chart::Line{entry->legend, entry->style}).first->second;
    line.points.push_back({x_of(*entry), y.median, y.ci_low, y.ci_high, marks_of(shown.warnings)});
    add_new_kinds(warnings, shown.warnings);
  }
  Chart chart{.title = group.title,
              .y_title = quantity.title != nullptr ? quantity.title
                                                   : rate_name(*group.entries.front()->result),
              .y_label = quantity.label,
              .marks = marks_of(warnings)};
  for (auto& [style, line] : lines) {
    std::sort(line.points.begin(), line.points.end(),
              [](const auto& a, const auto& b) { return a.x < b.x; });
    chart.lines.push_back(std::move(line));
  }
  return chart;
}

// Makes a chart for each setting of the other parameters at which the dimension varies.
Parts charts_by(const Report& report, const Dimension& dimension, const Quantity& quantity) {
  const auto others = [&](const Entry& entry) {
    return quantity.of(*entry.result).median > 0 && dimension.value(*entry.result) > 0
               ? describe_workload(*entry.result, {dimension.key})
               : "";
  };
  Parts charts;
  for (const Group& group : group_by(report.entries(), others)) {
    Chart chart = chart_of(
        group, [&](const Entry& e) { return std::log2(dimension.value(*e.result)); }, quantity);
    const auto has_slope = [](const Chart::Line& line) {
      return line.points.front().x < line.points.back().x;
    };
    if (std::none_of(chart.lines.begin(), chart.lines.end(), has_slope)) continue;
    std::set<double> values;
    for (const Entry* entry : group.entries) values.insert(dimension.value(*entry->result));
    for (const double value : values)
      chart.ticks.push_back({std::log2(value), dimension.label(value)});
    chart.x_title = dimension.title;
    charts.emplace_back(std::move(chart));
  }
  return charts;
}

Parts charts_by_transport(const Report& report) {
  Parts charts;
  for (const Group& group : group_by(
           report.entries(), [](const Entry& e) { return e.result->mb_per_s ? e.workload : ""; })) {
    Chart chart =
        chart_of(group, [](const Entry& e) { return static_cast<double>(e.style); }, kRate);
    for (const Chart::Line& line : chart.lines)
      chart.ticks.push_back({static_cast<double>(line.style), ""});
    charts.emplace_back(std::move(chart));
  }
  return charts;
}

// Makes a table of servers by chunk sizes for each workload in which both vary.
Parts server_and_chunk_maps(const Report& report) {
  Parts maps;
  for (const Group& group : group_by(report.entries(), [](const Entry& e) {
         return e.result->mb_per_s ? e.legend + ": " + describe_workload(*e.result, {"ps", "chunk"})
                                   : "";
       })) {
    std::map<std::uint32_t, std::map<std::string, double>> rates;
    std::map<std::string, std::uint64_t> chunk_sizes;
    double most = 0;
    for (const Entry* entry : group.entries) {
      const Params& params = entry->result->params;
      most = std::max(most, rates[params.ps][params.chunk] = median_of(entry));
      chunk_sizes[params.chunk] = std::max(chunk_sizes[params.chunk], entry->result->chunk_bytes);
    }
    if (rates.size() < 2 || chunk_sizes.size() < 2) continue;
    std::set<std::pair<std::uint64_t, std::string>> chunks;
    for (const auto& [name, bytes] : chunk_sizes) chunks.emplace(bytes, name);

    Table table{.caption = group.title, .columns = {{"ps", true}}};
    for (const auto& [bytes, name] : chunks) table.columns.push_back({name, true});
    for (const auto& [ps, by_chunk] : rates) {
      auto& row = table.rows.emplace_back(1, std::to_string(ps));
      for (const auto& [bytes, name] : chunks)
        row.push_back(by_chunk.contains(name) ? heat_cell(by_chunk.at(name), most) : Cell{});
    }
    maps.emplace_back(table);
  }
  return maps;
}

}  // namespace

std::vector<Section> chart_sections(const Report& report) {
  std::vector<Section> sections;
  const auto add = [&](const std::string& title, const std::string& explanation, Parts parts) {
    if (!parts.empty())
      sections.push_back({title, explanation, std::move(parts), kUnfoldedCharts, true});
  };
  Parts soaks;
  for (const Entry& entry : report.entries()) {
    if (const auto& soak = entry.result->soak) append(soaks, soak_parts(entry, *soak));
  }
  add("Soak", "The chart shows the rate over time. An outage is drawn as zero.", soaks);
  const std::string medians = "Each point is a median, and its bar is its interval.";
  for (const Dimension& dimension : kDimensions) {
    add("Rate by " + dimension.title, medians, charts_by(report, dimension, kRate));
    if (dimension.key == "data_mb") {
      add("Latency by size", "Each point is one operation's median time, and its bar ends at p99.",
          charts_by(report, dimension, kLatency));
    }
    if (dimension.key == "data_mb" || dimension.key == "chunk") {
      add("Messages by " + dimension.title,
          "This counts the chunks that all tasks receive, without acknowledgements.",
          charts_by(report, dimension, kMessageRate));
    }
  }
  // The table's bars show the same, so a page folds these away. `--format svg` draws them.
  if (sections.empty())
    sections.push_back({"Rate by transport", medians, charts_by_transport(report), 0});
  add("Servers and chunk", "The figures are MB/s. A stronger colour is faster within that map.",
      server_and_chunk_maps(report));
  return sections;
}

}  // namespace psbench::results
