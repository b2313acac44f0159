// The report for a terminal: what all cases share, a row for each with what varies, and sentences.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include <ranges>
#include "psbench/results/report/conclusions.h"
#include "psbench/results/report/marks.h"
#include "psbench/results/report/strategy_ranking.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

using Entries = std::vector<const Entry*>;
using Lines = std::vector<std::string>;

// Rivals stand together, except on a curve, which is read downwards.
Entries rows_of(const Report& report, bool curves) {
  Entries rows;
  const auto key = [&](const Entry& entry) -> std::string {
    if (entry.result->status == status::kSkipped) return "";
    return curves ? "all" : entry.workload;
  };
  for (const Group& group : group_by(report.entries(), key))
    rows.insert(rows.end(), group.entries.begin(), group.entries.end());
  return rows;
}

// What all rows say of their verification, or empty if they differ in that.
std::string shared_verification(const Entries& rows) {
  std::set<std::string> texts;
  for (const Entry* row : rows) texts.insert(verified_text(*row->result));
  return texts.size() == 1 && rows.front()->result->verified ? *texts.begin() : "";
}

// What must be seen together with the rate.
std::string flags_of(const Case& shown, bool verification_is_shared) {
  const std::string text = verified_text(shown);
  return with_marks(verification_is_shared || text == "verified" ? "" : text, shown.warnings, ", ");
}

std::set<std::size_t> launch_counts(const Entries& rows) {
  std::set<std::size_t> counts;
  for (const Entry* row : rows) {
    if (row->result->mb_per_s) counts.insert(row->result->repetitions.size());
  }
  return counts;
}

std::string heading(const Entries& rows, const RowLabels& labels) {
  Lines parts;
  if (!labels.shared().empty()) parts.push_back(labels.shared());
  if (const auto counts = launch_counts(rows); counts.size() == 1) {
    parts.push_back(*counts.begin() == 1 ? "one launch of each"
                                         : fmt::format("medians of {} launches", *counts.begin()));
  }
  if (const std::string verified = shared_verification(rows); !verified.empty())
    parts.push_back("all " + verified);
  if (const std::string hosts = hosts_of(rows); !hosts.empty()) parts.push_back("on " + hosts);
  return parts.empty() ? "" : wrap(fmt::format("{}", fmt::join(parts, "; "))) + "\n";
}

std::string chosen_algorithm(const Case& shown) {
  const bool asked_for = shown.name.find("/algorithm=") != std::string::npos;
  return asked_for ? "" : shown.algorithm.value_or("");
}

Table figures_table(const Entries& rows, bool curves) {
  const bool counts_differ = launch_counts(rows).size() > 1;
  const bool verification_is_shared = !shared_verification(rows).empty();
  const bool small_chunks = curves || std::any_of(rows.begin(), rows.end(), [](const Entry* row) {
                              return has_small_messages(*row->result);
                            });
  Table table{.columns = {{"MB/s", true},
                          {""},
                          {"Gbit/s", true},
                          {"interval", true, 3},
                          {"n", true, 4},
                          {"algbw", true, 1},
                          {"busbw", true},
                          {"chosen", false, 2},
                          {"vs best", true},
                          {"steps/s", true, 1},
                          {"imbalance", true, 5},
                          {"latency", true, 2},
                          {"p99", true, 7},
                          {"msg/s", true, 1},
                          {"CPU s/GB", true, 6},
                          {"limit"}}};
  for (const Entry* row : rows) {
    const Case& shown = *row->result;
    const auto& rate = shown.mb_per_s;
    const auto& latency = shown.latency_us;
    const auto& messages = shown.messages_per_s;
    table.rows.push_back({rate ? format_figure(rate->median) : "",
                          flags_of(shown, verification_is_shared),
                          rate ? format_figure(rate->median / kMbInAGbit) : "",
                          rate && shown.repetitions.size() > 1 ? format_interval(*rate) : "",
                          rate && counts_differ ? std::to_string(shown.repetitions.size()) : "",
                          figure_if_any(shown.algbw_mb_per_s), figure_if_any(shown.busbw_mb_per_s),
                          chosen_algorithm(shown), row->standing, steps_text(shown),
                          imbalance_text(shown), latency ? format_duration_us(latency->p50) : "",
                          latency ? format_duration_us(latency->p99) : "",
                          messages && small_chunks ? format_count(*messages) : "",
                          shown.roles.empty() ? "" : format_figure(cpu_seconds_per_gb(shown.roles)),
                          shown.limit.value_or(Limit{}).cause});
  }
  return table;
}

Table with_labels(Table table, const Entries& rows, const RowLabels& labels, bool in_one_column) {
  const Lines titles = in_one_column ? Lines{"case"} : labels.keys();
  for (const std::string& title : std::views::reverse(titles))
    table.columns.insert(table.columns.begin(), {title, title == RowLabels::kSize});
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Lines cells = in_one_column ? Lines{labels.phrase(*rows[i])} : labels.values(*rows[i]);
    table.rows[i].insert(table.rows[i].begin(), cells.begin(), cells.end());
  }
  table.drop_empty_columns();
  return table;
}

std::string main_table(const Entries& rows, const RowLabels& labels, bool curves) {
  const Table figures = figures_table(rows, curves);
  Table table = with_labels(figures, rows, labels, false);
  table.drop_dispensable_columns();
  return (table.width() <= kTerminalWidth ? table : with_labels(figures, rows, labels, true))
      .text();
}

// Each text once, after the rows that it applies to.
class Remarks {
 public:
  Remarks(const RowLabels& labels, const Entries& rows) : labels_(labels), rows_(rows.size()) {
    for (const Entry* row : rows) ++rows_of_series_[row->series];
  }

  /// Of texts that have the same `kind`, the first stands for all.
  void add(const Entry& entry, const std::string& text, const std::string& kind = "") {
    const auto [place, is_new] = index_.emplace(kind.empty() ? text : kind, remarks_.size());
    if (is_new) remarks_.push_back({text, kind.empty()});
    remarks_[place->second].entries.push_back(&entry);
  }

  [[nodiscard]] Lines lines() const {
    Lines lines;
    for (const Remark& remark : remarks_) {
      const std::string subject = subject_of(remark);
      lines.push_back(subject.empty() ? remark.text : subject + ": " + remark.text);
    }
    return lines;
  }

 private:
  struct Remark {
    std::string text;
    bool same_for_all = true;
    Entries entries;
  };

  [[nodiscard]] std::string subject_of(const Remark& remark) const {
    const Entry& first = *remark.entries.front();
    const std::size_t count = remark.entries.size();
    if (remark.same_for_all && count == rows_) return "";
    const auto in_series = [&](const Entry* entry) { return entry->series == first.series; };
    if (remark.same_for_all && count == rows_of_series_.at(first.series) &&
        std::all_of(remark.entries.begin(), remark.entries.end(), in_series)) {
      return first.series;
    }
    return labels_.phrase(first) +
           (count > 1 ? fmt::format(" (and {} more alike)", count - 1) : "");
  }

  const RowLabels& labels_;
  std::size_t rows_;
  std::map<std::string, std::size_t> rows_of_series_;
  std::map<std::string, std::size_t> index_;
  std::vector<Remark> remarks_;
};

// One for each reason, which leaves the remedy to `psbench info` if it is long.
Lines skipped_lines(const Report& report) {
  Lines lines;
  for (const Group& group : group_by(report.entries(), [](const Entry& entry) {
         return entry.result->status == status::kSkipped ? outcome_text(*entry.result) : "";
       })) {
    const std::string& whole = group.title;
    const std::size_t remedy = whole.find("; ");
    const bool fits = whole.size() <= kTerminalWidth || remedy == std::string::npos;
    lines.push_back(fits ? whole : whole.substr(0, remedy) + "; see `psbench info`");
  }
  return lines;
}

Lines note_lines(const Entries& rows, const RowLabels& labels) {
  Remarks remarks(labels, rows);
  for (const Entry* row : rows) {
    const Case& shown = *row->result;
    if (shown.reason || !route_of(shown).empty()) remarks.add(*row, outcome_text(shown));
    for (const std::string& remark : remarks_on(shown)) remarks.add(*row, remark);
  }
  return remarks.lines();
}

// One for each transport and cause, since the table names every row's.
Lines limit_lines(const Entries& rows, const RowLabels& labels) {
  Remarks remarks(labels, rows);
  for (const Entry* row : rows) {
    if (const auto& limit = row->result->limit)
      remarks.add(*row, limit_text(*limit), row->result->params.transport + " " + limit->cause);
  }
  return remarks.lines();
}

}  // namespace

std::string render_table(const Report& report) {
  const bool curves = !size_curves(report).empty();
  const Entries rows = rows_of(report, curves);
  const RowLabels labels(rows, curves);
  std::string text = rows.empty() ? "" : heading(rows, labels) + main_table(rows, labels, curves);
  for (const auto& tables : {strategy_rankings(report), link_tables(report)}) {
    for (const auto& [name, table] : tables) text += "\n" + wrap(name) + table.text();
  }
  constexpr std::size_t kMostPlacements = 8;
  for (const Entry* row : rows.size() <= kMostPlacements ? rows : Entries{}) {
    const Case& shown = *row->result;
    if (shown.status == status::kPlanned && !placement_text(shown).empty())
      text += "\n" + wrap(shown.name) + placement_text(shown);
  }
  for (const Lines& paragraph :
       {skipped_lines(report), note_lines(rows, labels), limit_lines(rows, labels),
        half_peak_lines(report, labels), winner_lines(report, labels)}) {
    if (!paragraph.empty() && !text.empty()) text += "\n";
    for (const std::string& line : paragraph) text += wrap(line);
  }
  return text;
}

}  // namespace psbench::results
