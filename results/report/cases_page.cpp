// The page for measured cases. page_of() at the end lists its sections in order.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/columns.h"
#include "psbench/results/report/conclusions.h"
#include "psbench/results/report/evidence_tables.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/marks.h"
#include "psbench/results/report/rate_charts.h"
#include "psbench/results/report/strategy_ranking.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// States each remark once, after the rows that it applies to.
class Remarks {
 public:
  Remarks(const RowLabels& labels, const Entries& rows) : labels_(labels), rows_(rows.size()) {
    for (const Entry* row : rows) ++rows_of_series_[row->legend];
  }

  /// Among texts of the same `kind`, the first stands for all.
  void add(const Entry& entry, const std::string& text, const std::string& kind = "") {
    const auto [place, is_new] = index_.emplace(kind.empty() ? text : kind, remarks_.size());
    if (is_new) remarks_.push_back({text, kind.empty()});
    remarks_[place->second].entries.push_back(&entry);
  }

  [[nodiscard]] Lines lines() const {
    Lines lines;
    for (const Remark& remark : remarks_) lines.push_back(headed(subject_of(remark), remark.text));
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
    const auto in_series = [&](const Entry* entry) { return entry->legend == first.legend; };
    if (remark.same_for_all && count == rows_of_series_.at(first.legend) &&
        std::all_of(remark.entries.begin(), remark.entries.end(), in_series)) {
      return first.series;
    }
    return and_more(labels_.phrase(first), count);
  }

  const RowLabels& labels_;
  std::size_t rows_;
  std::map<std::string, std::size_t> rows_of_series_;
  std::map<std::string, std::size_t> index_;
  std::vector<Remark> remarks_;
};

// Rivals stand together, except on a curve, which is read downwards.
Entries rows_of(const Report& report, bool curves) {
  Entries rows;
  const auto key = [&](const Entry& entry) -> std::string {
    if (entry.result->status == status::kSkipped) return "";
    return curves ? "all" : entry.workload;
  };
  for (const Group& group : group_by(report.entries(), key)) append(rows, group.entries);
  return rows;
}

class CasesPage {
 public:
  explicit CasesPage(const Report& report)
      : report_(report),
        curves_(!size_curves(report).empty()),
        rows_(rows_of(report, curves_)),
        labels_(rows_, curves_) {
    std::set<std::string> verifications;
    for (const Entry* row : rows_) {
      verifications.insert(verified_text(*row->result));
      if (!row->result->mb_per_s) continue;
      rated_.push_back(row);
      launch_counts_.insert(row->result->repetitions.size());
      if (row->result->busbw_mb_per_s) ++collectives_;
    }
    if (verifications.size() == 1 && rows_.front()->result->verified)
      shared_verification_ = *verifications.begin();
  }

  [[nodiscard]] std::string headline() const {
    Lines parts{labels_.shared()};
    if (launch_counts_.size() == 1) {
      const std::size_t count = *launch_counts_.begin();
      parts.push_back(count == 1 ? "one launch of each"
                                 : fmt::format("medians of {} launches", count));
    }
    if (!shared_verification_.empty()) parts.push_back("all " + shared_verification_);
    if (collectives_ > 0 && collectives_ < rated_.size())
      parts.emplace_back("a collective's rate is its busbw");
    if (const std::string hosts = hosts_of(rows_); !hosts.empty()) parts.push_back("on " + hosts);
    std::erase(parts, "");
    return fmt::format("{}", fmt::join(parts, "; "));
  }

  [[nodiscard]] Parts conclusion() const { return paragraphs(conclusion_lines(report_, labels_)); }

  [[nodiscard]] Lines warnings() const {
    WarningSummary summary;
    Remarks slow(labels_, rows_);
    std::size_t failed = 0;
    for (const Entry* row : rows_) {
      summary.add(labels_.phrase(*row), row->result->warnings);
      for (const SlowPart& part : row->result->slow)
        slow.add(*row, slow_sentence(part), fmt::format("{}", part.hosts));
      if (row->result->status == status::kFailed) ++failed;
    }
    Lines lines = summary.lines();
    append(lines, slow.lines());
    if (failed > 0) lines.push_back(fmt::format("{} of {} cases failed.", failed, rows_.size()));
    return lines;
  }

  [[nodiscard]] Parts side_by_side() const {
    const bool small_chunks = std::any_of(rows_.begin(), rows_.end(), [](const Entry* row) {
      return has_small_messages(*row->result);
    });
    Lines keys{"route",
               collectives_ == rated_.size() ? "busbw" : "rate",
               shared_verification_.empty() ? "verification_and_marks" : "marks",
               "bit_rate",
               "bar",
               "interval",
               launch_counts_.size() > 1 ? "repetitions" : "",
               "algbw_mb_per_s",
               "chosen",
               "standing",
               "training_steps",
               "shard_imbalance",
               "p50_us",
               "p99_us",
               curves_ || small_chunks ? "messages_per_s" : "",
               "cpu_seconds_per_gb",
               "limit"};
    std::erase(keys, "");
    return labelled_table(rows_, keys);
  }

  // The table names every row's limit, so a sentence for each transport and cause is enough.
  [[nodiscard]] Parts limits() const {
    Remarks remarks(labels_, rows_);
    for (const Entry* row : rows_) {
      const Case& shown = *row->result;
      if (shown.limit)
        remarks.add(*row, limit_text(shown), shown.params.transport + " " + shown.limit->cause);
    }
    return paragraphs(remarks.lines());
  }

  [[nodiscard]] Parts notes() const {
    Remarks remarks(labels_, rows_);
    for (const Entry* row : rows_) {
      const Case& shown = *row->result;
      if (shown.mb_per_s && shown.reason) remarks.add(*row, outcome_text(shown));
      if (const std::string route = route_of(shown); !route.empty())
        remarks.add(*row, "The data went over " + route + ".");
      for (const std::string& note : shown.notes) remarks.add(*row, note);
      if (shown.blocks) remarks.add(*row, blocks_text(shown));
      if (shown.status == status::kPlanned && spans_hosts(shown))
        remarks.add(*row, layout_text(shown));
    }
    return paragraphs(remarks.lines());
  }

  [[nodiscard]] Parts placements() const {
    constexpr std::size_t kMostPlacements = 8;
    Parts tables;
    for (const Entry* row : rows_.size() <= kMostPlacements ? rows_ : Entries{}) {
      Table table = placement_table(*row->result);
      table.caption = headed(with_readable_sizes(row->name), table.caption);
      if (row->result->status == status::kPlanned && !table.rows.empty())
        tables.emplace_back(table);
    }
    return tables;
  }

  [[nodiscard]] Parts costs() const {
    Parts parts = labelled_table(rated_, {"p50_us", "p99_us", "max_us", "cpu_seconds_per_gb",
                                          "peak_memory", "ps_time", "worker_time"});
    const Markup legend{
        R"(<p class="faint">Time goes to<span class="key s0"></span>moving<span class="key s1"></span>adding)"
        R"(<span class="key s2"></span>verifying<span class="key waiting"></span>waiting</p>)"};
    if (!parts.empty()) parts.insert(parts.begin(), legend);
    return parts;
  }

  [[nodiscard]] Parts pinning() const {
    return labelled_table(rated_, {"ps_pinning", "worker_pinning", "in_force"});
  }

  // Each reason is given once. `psbench info` has the remedy for a skip, if that is long.
  [[nodiscard]] Parts without_a_rate() const {
    Remarks remarks(labels_, rows_);
    for (const Entry* row : rows_) {
      if (!row->result->mb_per_s) remarks.add(*row, outcome_text(*row->result));
    }
    Lines lines = remarks.lines();
    for (auto [text, skipped] : group_by(report_.entries(), [](const Entry& entry) {
           return entry.result->status == status::kSkipped ? outcome_text(*entry.result) : "";
         })) {
      const std::size_t remedy = text.find("; ");
      if (text.size() > kTerminalWidth && remedy != std::string::npos)
        text = text.substr(0, remedy) + "; see `psbench info`";
      if (text.find(skipped.front()->result->params.transport) == std::string::npos)
        text = headed(and_more(with_readable_sizes(skipped.front()->name), skipped.size()), text);
      lines.push_back(text);
    }
    return paragraphs(lines);
  }

 private:
  // Each setting that varies gets a column, or all share one if a terminal has no room for that.
  [[nodiscard]] Parts labelled_table(const Entries& rows, const Lines& keys) const {
    if (rows.empty()) return {};
    const auto labelled = [&](bool in_one_column) {
      Table table = case_table(rows, keys);
      const Lines titles = in_one_column ? Lines{"case"} : labels_.keys();
      for (const std::string& title : std::views::reverse(titles))
        table.columns.insert(table.columns.begin(), {title, title == RowLabels::kSize});
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const Lines cells =
            in_one_column ? Lines{labels_.phrase(*rows[i])} : labels_.values(*rows[i]);
        table.rows[i].insert(table.rows[i].begin(), cells.begin(), cells.end());
      }
      return table;
    };
    const Table table = labelled(false);
    return {table.fits_terminal() || labels_.keys().size() <= 3 ? table : labelled(true)};
  }

  const Report& report_;
  bool curves_;
  Entries rows_;
  RowLabels labels_;
  Entries rated_;
  std::size_t collectives_ = 0;
  std::set<std::size_t> launch_counts_;
  std::string shared_verification_;  // Empty if the rows differ in how they were verified.
};

// Gives a sentence such as "Cases: 4 verified. a, b (Xeon, 8 cores); 2026-01-01. ...".
std::string tally_and_hosts(const Report& report) {
  std::map<std::string, int> counts;
  for (const Entry& entry : report.entries())
    ++counts[with_marks(verified_text(*entry.result), entry.result->warnings, " but ")];
  Lines tally;
  for (const auto& [status, count] : counts) tally.push_back(fmt::format("{} {}", count, status));
  std::map<std::string, Lines> names_by_kind;
  std::set<std::string> named;
  for (const Source& source : report.sources()) {
    for (const Host& host : source.document.context.hosts) {
      const std::string kind = fmt::format("{}, {} cores", host.cpu, host.cores);
      if (named.insert(host.name + kind).second) names_by_kind[kind].push_back(host.name);
    }
  }
  std::string text = fmt::format("Cases: {}. ", fmt::join(tally, "; "));
  for (const auto& [kind, names] : names_by_kind)
    text += fmt::format("{} ({}); ", some_names(names), kind);
  return text + report.sources().front().document.context.date + ". 1 MB is a million bytes.";
}

}  // namespace

Page page_of(const Report& report) {
  const CasesPage cases(report);
  Page page{.headline = cases.headline(),
            .conclusion = cases.conclusion(),
            .warnings = cases.warnings(),
            .origin = paragraphs({tally_and_hosts(report)})};
  if (const auto& label = report.sources().front().document.context.label;
      label && report.sources().size() == 1)
    page.title += ": " + *label;
  for (const Source& source : report.sources())
    append(page.origin, how_to_reproduce(source.document.context));

  page.sections = chart_sections(report);
  append(
      page.sections,
      {{"Side by side",
        "Each bar is a median, and the line on it is its interval. Rates tie if their intervals "
        "overlap. Ranking them takes at least three launches of each.",
        cases.side_by_side()},
       {"Servers or all-reduce", "These are the ways to take one synchronous step.",
        strategy_rankings(report)},
       link_section(report),
       {"Placement", "", cases.placements()},
       {"What limits it", "Each cause is explained once, with the figures of its first case.",
        cases.limits()},
       {"Notes", "", cases.notes()},
       {"Latency, CPU and time",
        "Latency is for one operation on one shard, or on one rank of a collective.", cases.costs(),
        0},
       {"Evidence",
        "These are the figures behind each limit, and the counters of all timed parts. Counters "
        "that stayed at zero are left out.",
        evidence_tables(report), 0},
       {"Pinning", "The CPUs and options are those that were really in force.", cases.pinning(), 0},
       {"Context", "This is where and how each file was measured.", context_tables(report), 0},
       {"Without a rate", "These cases failed, were skipped or did not run.",
        cases.without_a_rate()}});
  return page;
}

}  // namespace psbench::results
