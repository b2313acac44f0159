#include <fmt/format.h>

#include <algorithm>

#include "built_in.h"
#include "psbench/base/json.h"
#include "psbench/results/format/released.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

bool is_original_workload(const Case& each) {
  const Params& params = each.params;
  return pattern_of(each).pushes && pattern_of(each).one_way() && params.workers() == 1 &&
         params.text("op") == "add" && params.text("model").empty() && !each.blocks;
}

struct Figure {
  std::string machine;
  std::uint32_t ps = 0;
  double data_mb = 0;
  double low_mb_per_s = 0;
  double high_mb_per_s = 0;
  std::vector<Warning> warnings;
  PSBENCH_FIELDS(machine, ps, data_mb, low_mb_per_s, high_mb_per_s)

  [[nodiscard]] double middle() const { return (low_mb_per_s + high_mb_per_s) / 2; }
};

using Point = std::pair<std::uint32_t, double>;  // ps, data_mb

struct Column {
  std::string title;
  bool published = false;
  std::map<Point, Figure> figures;
};

std::vector<Column> gather_columns(const Report& report) {
  std::vector<Column> columns;
  const auto add = [&](const Figure& figure, bool published) {
    auto found = std::ranges::find(columns, figure.machine, &Column::title);
    Column& column =
        found != columns.end() ? *found : columns.emplace_back(Column{figure.machine, published});
    column.figures.emplace(Point(figure.ps, figure.data_mb), figure);
  };
  for (const Figure& figure : parse_json(kPublishedJson).at("figures").get<std::vector<Figure>>())
    add(figure, true);
  for (const Entry* entry : report.rated()) {
    const Case& shown = *entry->result;
    const double rate = median_of(entry);
    if (is_original_workload(shown))
      add({entry->legend, shown.params.ps(), shown.params.data_mb(), rate, rate, shown.warnings},
          false);
  }
  return columns;
}

std::string rate_cell(const Column& column, Point point, const Figure& reference) {
  if (!column.figures.contains(point)) return "-";
  const Figure& figure = column.figures.at(point);
  std::string cell = format_figure(figure.low_mb_per_s);
  if (figure.high_mb_per_s != figure.low_mb_per_s)
    cell += "-" + format_figure(figure.high_mb_per_s);
  if (!column.published) cell += fmt::format(" ({:.1f}x)", figure.middle() / reference.middle());
  return with_marks(cell, figure.warnings);
}

std::string shape_cell(const Column& column, Point point, Point first) {
  if (!column.figures.contains(point) || !column.figures.contains(first)) return "-";
  return fmt::format("{:.2f}",
                     column.figures.at(point).middle() / column.figures.at(first).middle());
}

// The first table has the rates, with this machine's as a multiple of the reference's. The second
// has each column's shape.
Parts experiment(const std::string& caption, const std::vector<Column>& all,
                 const std::string& reference, bool by_size) {
  const Column& base = *std::ranges::find(all, reference, &Column::title);
  Table rates = Table::with_columns({by_size ? "MB" : "ps"}, caption);
  Table shape{"The shape, relative to the first row:", rates.columns};
  for (const Column& column : all) {
    if (column.published && (column.title == "by size") != by_size) continue;
    const std::string title =
        column.published ? (by_size ? "published" : column.title) + " (2016)" : column.title;
    for (const auto& [point, published] : base.figures) {
      const std::string row = fmt::format("{}", by_size ? point.second : point.first);
      rates.set(row, title, rate_cell(column, point, published));
      shape.set(row, title, shape_cell(column, point, base.figures.begin()->first));
    }
  }
  return {rates, shape};
}

bool is_crowded(const Case& measured, const Host& host) {
  double threads = 0;
  for (const TaskRecord& task : measured.tasks) {
    if (task.host == host.name) threads += static_cast<double>(task.thread_cpus.size());
  }
  return threads > std::min<double>(host.cores, host.cpu_quota.value_or(host.cores));
}

Lines caveats(const Report& report) {
  Lines lines{
      "The hardware differs: the published figures are TensorFlow's over gRPC in 2016, so the "
      "ratios mix ten years of hardware with the transports' own merits."};
  const auto& hosts = report.sources().front().document.context.hosts;
  if (!hosts.empty()) {
    const Host& host = hosts.front();
    lines.push_back(fmt::format("This machine: {}, {} cores.", host.cpu, host.cores));
    std::uint32_t crowded = UINT32_MAX;
    for (const Entry* entry : report.all()) {
      if (is_original_workload(*entry->result) && is_crowded(*entry->result, host))
        crowded = std::min(crowded, entry->result->params.ps());
    }
    if (crowded <= 16) {
      lines.push_back(
          fmt::format("From ps={} on it has fewer cores than busy threads, so the shape there "
                      "shows the cost of sharing cores, not how the transport scales.",
                      crowded));
    }
  }
  lines.emplace_back("The published fall with size was a fault in gRPC, since fixed.");
  if (const std::string named = hosts_of(report.all()); !named.empty())
    lines.push_back("Hosts: " + named);
  const auto without_a_rate = [](const Entry& e) {
    return e.result->mb_per_s ? "" : outcome_text(*e.result);
  };
  for (const Group& reason : group_by(report.all(), without_a_rate)) lines.push_back(reason.title);
  return lines;
}

}  // namespace

Page reproduction_page(const Report& report) {
  const std::vector<Column> columns = gather_columns(report);
  const Parts by_servers = experiment(
      "Push, one worker, 128 MB. MB/s, and as a multiple of the Xeon's:", columns, "Xeon", false);
  const Parts by_size = experiment(
      "Push, one worker, ps=1. MB/s, and as a multiple of the published figure:", columns,
      "by size", true);
  return {.warnings = warning_lines(report.all()),
          .sections = {{"By servers", "", by_servers},
                       {"By size", "", by_size},
                       {"Caveats", "", paragraphs(caveats(report))}}};
}

}  // namespace psbench::results
