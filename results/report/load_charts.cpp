// Draws latency against load, the tail of the latency, and the rate over time.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "psbench/results/analysis/summary.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/load_text.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

constexpr std::size_t kUnfolded = 4;

Chart load_chart(const Group& curve) {
  Chart chart{curve.title, "operations a second offered", "latency", format_duration_us};
  std::vector<Warning> warnings;
  for (const auto& [name, statistic] :
       {std::pair("p50", &Latency::p50), {"p99", &Latency::p99}, {"p99.9", &Latency::p999}}) {
    Chart::Line line{name, chart.lines.size()};
    for (const Entry* entry : curve.entries) {
      const Case& shown = *entry->result;
      const double offered = shown.open_loop.value_or(OpenLoop{}).offered_per_s;
      const std::optional<double> us = shown.latency_us.value_or(Latency{}).*statistic;
      if (!us || !(offered > 0)) continue;
      line.points.push_back({std::log2(offered), *us, *us, *us, marks_of(shown.warnings)});
      if (chart.lines.empty()) chart.ticks.push_back({std::log2(offered), format_count(offered)});
      add_new_kinds(warnings, shown.warnings);
    }
    if (!line.points.empty()) chart.lines.push_back(line);
  }
  chart.marks = marks_of(warnings);
  return chart;
}

// The horizontal axis counts nines, so that each tenth of the remaining operations takes one step.
void add_tail(const std::string& name, const Histogram& all, const std::string& marks,
              Chart& chart) {
  constexpr int kPointsPerNine = 3;
  constexpr std::uint64_t kFewestSamples = 100;
  if (all.count() < kFewestSamples) return;
  Chart::Line line{name, chart.lines.size()};
  const double most_nines = std::log10(static_cast<double>(all.count()));
  for (int step = 1; step <= kPointsPerNine * most_nines; ++step) {
    const double nines = 1.0 * step / kPointsPerNine;
    const double us = all.quantile(1 - std::pow(10, -nines)) / 1e3;
    line.points.push_back({nines, us, us, us, marks});
  }
  if (chart.ticks.empty()) chart.ticks.push_back({std::log10(2), "p50"});
  for (int nines = static_cast<int>(chart.ticks.size()); nines < most_nines + 1; ++nines) {
    chart.ticks.push_back({1.0 * nines, fmt::format("p{:.{}f}", 100 - std::pow(10, 2 - nines),
                                                    std::max(0, nines - 2))});
  }
  chart.lines.push_back(line);
}

Chart tail_chart(const Group& group) {
  Chart chart{group.title, "percentile", "latency", format_duration_us};
  std::vector<Warning> warnings;
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    const std::string rate = shown.params.text("rate");
    const std::string name = entry->legend + (rate.empty() ? "" : " at rate " + rate);
    add_tail(name, merged_histogram(shown.repetitions), marks_of(shown.warnings), chart);
    add_tail(name + ", alone", merged_histogram(launches_alone(shown)), "", chart);
    add_new_kinds(warnings, shown.warnings);
  }
  chart.marks = marks_of(warnings);
  return chart;
}

// A line for each launch. A long one is thinned out to the slowest interval of each stretch.
Chart time_chart(const Entry& entry) {
  constexpr std::size_t kMostPoints = 120;
  constexpr int kTicks = 5;
  Chart chart{with_readable_sizes(entry.name), "seconds", rate_name(*entry.result), format_bit_rate,
              marks_of(entry.result->warnings)};
  double end = 0;
  for (const Repetition& launch : entry.result->repetitions) {
    if (!launch.intervals || launch.intervals->size() < 2) continue;
    const std::span<const Interval> all = *launch.intervals;
    Chart::Line line{fmt::format("launch {}", chart.lines.size() + 1), chart.lines.size()};
    const std::size_t each = (all.size() + kMostPoints - 1) / kMostPoints;
    for (std::size_t first = 0; first < all.size(); first += each) {
      const Interval slowest = std::ranges::min(
          all.subspan(first, std::min(each, all.size() - first)), {}, &Interval::mb_per_s);
      const double rate = slowest.busbw_mb_per_s.value_or(slowest.mb_per_s);
      line.points.push_back({slowest.start_seconds + slowest.seconds, rate, rate, rate});
      end = std::max(end, line.points.back().x);
    }
    chart.lines.push_back(line);
  }
  const double step = std::max(1.0, std::ceil(end / kTicks));
  for (int tick = 0; tick <= kTicks; ++tick)
    chart.ticks.push_back({step * tick, fmt::format("{:.0f}", step * tick)});
  return chart;
}

void add_unless_empty(const Chart& chart, Section& section) {
  if (!chart.lines.empty() && !chart.ticks.empty()) section.parts.emplace_back(chart);
}

}  // namespace

std::vector<Section> load_chart_sections(const Report& report) {
  Section by_load{"Latency by load",
                  "Latency runs from the time at which an operation was due.",
                  {},
                  kUnfolded};
  for (const Group& curve : load_curves(report)) {
    if (curve.entries.size() > 1) add_unless_empty(load_chart(curve), by_load);
  }
  Section by_time{"Rate over time", "Each point is the rate of one interval.", {}, kUnfolded};
  for (const Entry* entry : report.rated()) add_unless_empty(time_chart(*entry), by_time);
  return {by_load, by_time};
}

// Where the rate is the point of a report, the tails are folded away.
Section tail_section(const Report& report) {
  constexpr std::size_t kMostCharts = 32;
  const bool is_about_latency = std::ranges::any_of(
      report.rated(), [](const Entry* e) { return e->result->open_loop || e->result->background; });
  Section tails{"Latency tail",
                "These are the percentiles of all launches' operations together.",
                {},
                is_about_latency ? kUnfolded : 0};
  for (const Group& group : group_by(
           report.rated(), [](const Entry& e) { return describe_workload(*e.result, {"rate"}); })) {
    if (tails.parts.size() < kMostCharts) add_unless_empty(tail_chart(group), tails);
  }
  return tails;
}

}  // namespace psbench::results
