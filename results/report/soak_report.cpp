#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "psbench/results/report/marks.h"
#include "psbench/results/report/rate_charts.h"
#include "psbench/results/report/text.h"

namespace psbench::results {

std::string outage_text(const Outage& outage) {
  return printable(fmt::format(
      "{} lost at {:.1f} s ({}); running again after {:.2f} s; {:.2f} s went unverified",
      outage.task, outage.at_seconds, outage.reason, outage.recovery_seconds, outage.seconds));
}

Lines soak_summary(const Case& shown) {
  if (!shown.soak) return {};
  const Soak& soak = *shown.soak;
  Lines lines;
  double whole = 0;
  double timed = 0;
  for (const SoakInterval& interval : soak.intervals) {
    whole += interval.seconds;
    timed += interval.timed_seconds;
  }
  if (const auto& worst = soak.worst) {
    lines.push_back(fmt::format(
        "{} intervals in {:.1f} s, {} of it timed; the worst had {}, from {:.1f} s to {:.1f} s.",
        soak.intervals.size(), whole, format_percent(timed / whole), rate_text(shown, *worst),
        worst->start_seconds, worst->start_seconds + worst->seconds));
  }
  if (soak.outages.empty()) return lines;
  double lost = 0;
  const Outage* slowest = &soak.outages.front();
  for (const Outage& outage : soak.outages) {
    lost += outage.seconds;
    if (outage.recovery_seconds > slowest->recovery_seconds) slowest = &outage;
  }
  lines.push_back(fmt::format("{} outage{}, {:.1f} s in all; the slowest recovery: {}.",
                              soak.outages.size(), soak.outages.size() == 1 ? "" : "s", lost,
                              outage_text(*slowest)));
  return lines;
}

namespace {

// An interval that was cut short says little by itself, and so joins the one before it.
std::vector<SoakInterval> without_slivers(const Soak& soak) {
  std::vector<SoakInterval> joined;
  for (const SoakInterval& next : soak.intervals) {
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
      const double rate = all[i].mb_per_s * busbw_factor(shown);
      point.x = all[i].start_seconds + all[i].seconds;
      point.y += rate / static_cast<double>(end - first);
      point.low = std::min(point.low, rate);
      point.high = std::max(point.high, rate);
    }
  }
  Chart chart{.title = with_readable_sizes(entry.name),
              .x_title = "seconds",
              .y_title = rate_name(shown),
              .y_label = format_byte_rate,
              .marks = marks_of(shown.warnings),
              .lines = {line}};
  const double step =
      std::max(1.0, std::ceil(line.points.empty() ? 0 : line.points.back().x / kTicks));
  for (int tick = 0; tick <= kTicks; ++tick)
    chart.ticks.push_back({step * tick, fmt::format("{:.0f}", step * tick)});
  return chart;
}

}  // namespace

Parts soak_parts(const Entry& entry, const Soak& soak) {
  Table table{
      .caption = "Outages",
      .columns = {
          {"at (s)", true}, {"task"}, {"cause"}, {"recovery (s)", true}, {"outage (s)", true}}};
  for (const Outage& outage : soak.outages) {
    table.rows.push_back({format_figure(outage.at_seconds), outage.task, outage.reason,
                          format_figure(outage.recovery_seconds), format_figure(outage.seconds)});
  }
  return {soak_chart(entry, soak), table};
}

}  // namespace psbench::results
