// Draws the charts of measured cases.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/load_text.h"
#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// A dimension is a parameter that can be a chart's horizontal axis.
struct Dimension {
  std::string key;
  std::string title;
  double (*value)(const Entry& entry);
  std::string (*label)(double value);
};

std::string whole(double value) { return fmt::format("{:.0f}", value); }

const Dimension kServers{"ps", "servers",
                         [](const Entry& e) -> double { return e.result->params.ps(); }, whole};
const Dimension kSize{
    "data_mb", "size",
    [](const Entry& e) { return std::round(e.result->params.data_mb() * kBytesPerMb); },
    format_rough_size};
const Dimension kChunk{"chunk", "chunk",
                       [](const Entry& e) { return static_cast<double>(e.result->chunk_bytes); },
                       format_rough_size};
const Dimension kWorkers{"workers", "workers",
                         [](const Entry& e) -> double { return e.result->params.workers(); },
                         whole};
// This dimension has no key and no labels: the legend names its points, which stand apart.
const Dimension kTransport{"", "transport",
                           [](const Entry& e) { return 1.0 + static_cast<double>(e.style); },
                           [](double) { return std::string(); }};

// A quantity is a figure that can be a chart's vertical axis. It is 0 for a case that lacks it.
struct Quantity {
  std::string title;
  std::string axis;  // A rate has no fixed name, since it may be a busbw.
  std::string explanation;
  std::string (*label)(double value);
  Estimate (*of)(const Case& result);
};

Estimate latency_range(const Case& shown) {
  const double typical = typical_us(shown.latency_us);
  return {typical, typical, shown.latency_us.value_or(Latency{}).p99.value_or(typical)};
}

Estimate message_rate(const Case& shown) {
  if (!shown.mb_per_s) return {};
  return scaled_by(total_rate(shown), shown.messages_per_s.value_or(0) / total_rate(shown).median);
}

const Quantity kRate{"Rate", "", "Each point is a median, and its bar is its interval.",
                     format_byte_rate, shown_rate};
const Quantity kLatency{
    "Latency", "latency",
    "Each point is one operation's median time, or its mean if a tool gives no median. "
    "Its bar ends at p99.",
    format_duration_us, latency_range};
const Quantity kMessages{"Messages", "messages a second",
                         "These are the chunks that all tasks receive.", format_count,
                         message_rate};

Chart chart_of(Group group, const Quantity& quantity, const Dimension& dimension) {
  const auto x_of = [&](const Entry* entry) { return dimension.value(*entry); };
  std::ranges::sort(group.entries, {}, x_of);
  Chart chart{group.title, dimension.title, quantity.axis, quantity.label};
  if (quantity.axis.empty()) chart.y_title = rate_name(*group.entries.front()->result);
  std::map<std::size_t, Chart::Line> lines;
  std::vector<Warning> warnings;
  for (const Entry* entry : group.entries) {
    const double x = std::log2(x_of(entry));
    const Estimate y = quantity.of(*entry->result);
    lines.try_emplace(entry->style, Chart::Line{entry->legend, entry->style});
    lines[entry->style].points.push_back(
        {x, y.median, y.ci_low, y.ci_high, marks_of(entry->result->warnings)});
    chart.ticks.push_back({x, dimension.label(x_of(entry))});
    add_new_kinds(warnings, entry->result->warnings);
  }
  for (const auto& [style, line] : lines) chart.lines.push_back(line);
  chart.marks = marks_of(warnings);
  return chart;
}

// Makes a chart for each setting of the other parameters at which the dimension varies.
Section charts_by(const Report& report, const Quantity& quantity, const Dimension& dimension) {
  constexpr std::size_t kUnfoldedCharts = 4;
  Section section{
      quantity.title + " by " + dimension.title, quantity.explanation, {}, kUnfoldedCharts};
  const auto others = [&](const Entry& entry) {
    const bool drawn = quantity.of(*entry.result).median > 0 && dimension.value(entry) > 0;
    return drawn ? describe_workload(*entry.result, {dimension.key}) : "";
  };
  const auto has_slope = [](const Chart::Line& line) {
    return line.points.front().x < line.points.back().x;
  };
  for (const Group& group : group_by(report.measured(), others)) {
    const Chart chart = chart_of(group, quantity, dimension);
    if (dimension.key.empty() || std::ranges::any_of(chart.lines, has_slope))
      section.parts.emplace_back(chart);
  }
  return section;
}

// Gives a line for each series and each setting of the other parameters. A stream has no size, so
// its line runs level across the chart.
Chart chart_across_tools(const Group& operation, const Quantity& quantity) {
  Chart chart{operation.title, kSize.title, quantity.axis, quantity.label};
  if (quantity.axis.empty()) chart.y_title = rate_name(*operation.entries.front()->result);
  Entries entries = operation.entries;
  std::ranges::sort(entries, {}, [](const Entry* e) { return std::pair(kSize.value(*e), e); });
  std::vector<Warning> warnings;
  for (const Entry* entry : entries) {
    if (const double bytes = kSize.value(*entry); bytes > 0)
      chart.ticks.push_back({std::log2(bytes), kSize.label(bytes)});
    add_new_kinds(warnings, entry->result->warnings);
  }
  if (chart.ticks.empty()) chart.ticks.push_back({});
  const double margin = chart.ticks.front().x == chart.ticks.back().x ? 1 : 0;
  chart.ticks.insert(chart.ticks.begin(), {chart.ticks.front().x - margin});
  chart.ticks.push_back({chart.ticks.back().x + margin});
  for (const Group& series : group_by(entries, [](const Entry& e) {
         return headed(e.legend, describe_workload(*e.result, {"strategy", "data_mb"}));
       })) {
    Chart::Line& line = chart.lines.emplace_back(Chart::Line{series.title, chart.lines.size()});
    for (const Entry* entry : series.entries) {
      const Estimate y = quantity.of(*entry->result);
      const double bytes = kSize.value(*entry);
      for (const double x : bytes > 0 ? std::vector{std::log2(bytes)}
                                      : std::vector{chart.ticks.front().x, chart.ticks.back().x})
        line.points.push_back(
            {x, y.median, y.ci_low, y.ci_high, marks_of(entry->result->warnings)});
    }
  }
  chart.marks = marks_of(warnings);
  return chart;
}

// Other tools lack most of psbench's parameters, so here only the operation has to match.
Section charts_across_tools(const Report& report) {
  Section section{
      "Across tools", "Each chart has one operation. Its legend gives what else differs.", {}, 4};
  const auto tool = [](const Entry& e) { return e.result->source.value_or("psbench"); };
  for (const Quantity* quantity : {&kRate, &kLatency}) {
    for (const Group& operation : group_by(report.measured(), [&](const Entry& e) {
           return quantity->of(*e.result).median > 0 ? e.result->params.strategy() : "";
         })) {
      if (group_by(operation.entries, tool).size() > 1)
        section.parts.emplace_back(chart_across_tools(operation, *quantity));
    }
  }
  return section;
}

// Makes a table of servers by chunk sizes for each workload in which both vary.
Parts server_and_chunk_maps(const Report& report) {
  Parts maps;
  for (auto [title, entries] : group_by(report.rated(), [](const Entry& e) {
         return e.legend + ": " + describe_workload(*e.result, {"ps", "chunk"});
       })) {
    std::ranges::sort(entries, {}, [](const Entry* e) {
      return std::tuple(e->result->params.ps(), e->result->chunk_bytes, e);
    });
    Table table{.caption = title, .columns = {{"ps"}}, .heat = true};
    for (const Entry* entry : entries) {
      const Params& params = entry->result->params;
      table.set(std::to_string(params.ps()), params.text("chunk"), format_figure(median_of(entry)));
    }
    if (table.rows.size() > 1 && table.columns.size() > 2) maps.emplace_back(table);
  }
  return maps;
}

// An interval that was cut short says little by itself, and so joins the one before it. The
// result's `mb_per_s` is the rate to show, which is busbw where the interval has one.
std::vector<SoakInterval> without_slivers(const Soak& soak) {
  std::vector<SoakInterval> joined;
  for (SoakInterval next : soak.intervals) {
    next.mb_per_s = next.busbw_mb_per_s.value_or(next.mb_per_s);
    if (joined.empty() || joined.back().outage || next.outage ||
        next.seconds >= soak.interval_seconds / 2) {
      joined.push_back(next);
      continue;
    }
    SoakInterval& last = joined.back();
    if (const double seconds = last.seconds + next.seconds; seconds > 0) {
      last.mb_per_s = (last.mb_per_s * last.seconds + next.mb_per_s * next.seconds) / seconds;
      last.seconds = seconds;
    }
  }
  return joined;
}

Chart soak_chart(const Entry& entry, const Soak& soak) {
  // Each point stands for as many intervals as it must, and its bar spans them, so no dip is lost.
  constexpr std::size_t kMostPoints = 120;
  constexpr int kTicks = 6;
  const std::vector<SoakInterval> all = without_slivers(soak);
  const std::size_t each = (all.size() + kMostPoints - 1) / kMostPoints;
  const Case& shown = *entry.result;
  Chart::Line line{entry.legend, entry.style};
  for (std::size_t first = 0; first < all.size(); first += each) {
    Chart::Point& point = line.points.emplace_back(Chart::Point{.low = HUGE_VAL});
    const std::size_t end = std::min(all.size(), first + each);
    for (std::size_t i = first; i < end; ++i) {
      const double rate = all[i].mb_per_s;
      point.x = all[i].start_seconds + all[i].seconds;
      point.y += rate / static_cast<double>(end - first);
      point.low = std::min(point.low, rate);
      point.high = std::max(point.high, rate);
    }
  }
  const bool has_busbw = soak.worst && soak.worst->busbw_mb_per_s;
  Chart chart{with_readable_sizes(entry.name), "seconds", has_busbw ? "busbw" : "rate",
              format_byte_rate, marks_of(shown.warnings)};
  chart.lines = {line};
  const double step =
      std::max(1.0, std::ceil(line.points.empty() ? 0 : line.points.back().x / kTicks));
  for (int tick = 0; tick <= kTicks; ++tick)
    chart.ticks.push_back({step * tick, fmt::format("{:.0f}", step * tick)});
  return chart;
}

}  // namespace

std::vector<Section> chart_sections(const Report& report) {
  Parts soaks;
  for (const Entry* entry : report.all()) {
    const auto& soak = entry->result->soak;
    if (!soak) continue;
    soaks.emplace_back(soak_chart(*entry, *soak));
    for (const Outage& outage : soak->outages) soaks.emplace_back(Paragraph{outage_text(outage)});
  }
  std::vector<Section> sections{{"Soak", "An outage is drawn as a rate of zero.", soaks, 4, true},
                                charts_across_tools(report),
                                charts_by(report, kRate, kServers),
                                charts_by(report, kRate, kSize),
                                charts_by(report, kLatency, kSize),
                                charts_by(report, kMessages, kSize),
                                charts_by(report, kRate, kChunk),
                                charts_by(report, kMessages, kChunk),
                                charts_by(report, kRate, kWorkers)};
  const std::vector<Section> of_load = load_chart_sections(report);
  sections.insert(sections.begin(), of_load.begin(), of_load.end());
  // A chart of one point is folded away. It is there for `--format svg`.
  if (std::ranges::all_of(sections, [](const Section& each) { return each.parts.empty(); }))
    sections.emplace_back(charts_by(report, kRate, kTransport)).unfolded =
        report.rated().size() > 1 ? 4 : 0;
  sections.push_back(tail_section(report));
  sections.push_back({"Servers and chunk", "The figures are MB/s. A stronger colour is faster.",
                      server_and_chunk_maps(report), 4, true});
  return sections;
}

}  // namespace psbench::results
