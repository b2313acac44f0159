// The page for measured cases. page_of() at the end lists its sections in order.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/report/check_findings.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/job_text.h"
#include "psbench/results/report/load_text.h"
#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// Rivals stand together, except on a curve, which is read downwards.
Entries rows_of(const Report& report, bool curves) {
  Entries rows;
  for (const Group& group :
       group_by(report.all(), [&](const Entry& e) { return curves ? "all" : e.workload; }))
    append(rows, group.entries);
  std::erase_if(rows, [](const Entry* row) { return row->result->status == status::kSkipped; });
  return rows;
}

// The rows are all cases but those that were skipped.
struct Rows {
  const Report& report;
  bool curves = !size_curves(report).empty();
  Entries entries = rows_of(report, curves);
  RowLabels labels{entries, curves};
  std::vector<Group> by_launches = group_by(report.measured(), [](const Entry& e) {
    return std::to_string(e.result->repetitions.size());
  });
  std::vector<Group> by_rate_name =
      group_by(report.rated(), [](const Entry& e) { return rate_name(*e.result); });
  bool verified_alike =
      group_by(entries, [](const Entry& e) { return verified_text(*e.result); }).size() == 1 &&
      has_usable_figures(*entries.front()->result);

  // Collects what `texts_of` says about each row, and says each thing once.
  [[nodiscard]] Parts remarks(Lines (*texts_of)(const Case&)) const {
    const bool has_rivals = group_by(entries, &Entry::series).size() > 1;
    Remarks all;
    for (const Entry* row : entries) {
      for (const std::string& text : texts_of(*row->result))
        all.add(labels.phrase(*row), text, "", has_rivals ? row->series : "");
    }
    return paragraphs(all.lines(entries.size()));
  }

  // Each setting that varies gets a column, or all share one if a terminal has no room for that.
  [[nodiscard]] Parts table(const Entries& shown, const Lines& keys) const {
    if (shown.empty()) return {};
    const auto labelled = [&](bool in_one_column) {
      Table table = Table::with_columns(in_one_column ? Lines{"case"} : labels.keys());
      for (const Entry* row : shown) {
        const Lines cells = in_one_column ? Lines{labels.phrase(*row)} : labels.values(*row);
        table.rows.emplace_back(cells.begin(), cells.end());
      }
      add_case_columns(table, shown, keys);
      return table;
    };
    const Table apart = labelled(false);
    return {apart.fits_terminal() || labels.keys().size() <= 3 ? apart : labelled(true)};
  }
};

std::string headline_of(const Rows& rows) {
  Lines parts{rows.labels.shared()};
  if (rows.by_launches.size() == 1) {
    const std::string& count = rows.by_launches.front().title;
    parts.push_back(count == "1" ? "one launch of each" : "medians of " + count + " launches");
  }
  if (rows.verified_alike)
    parts.push_back((rows.entries.front()->result->verified ? "all " : "") +
                    verified_text(*rows.entries.front()->result));
  if (rows.by_rate_name.size() > 1) parts.emplace_back("a collective's rate is its busbw");
  if (const std::string hosts = hosts_of(rows.entries); !hosts.empty())
    parts.push_back("on " + hosts);
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, "; "));
}

Lines warnings_of(const Rows& rows) {
  Remarks warnings;
  for (const Entry* row : rows.entries) {
    const std::string subject = rows.labels.phrase(*row);
    warnings.add(subject, row->result->warnings);
    for (const SlowPart& part : row->result->slow)
      warnings.add(subject, slow_sentence(part), fmt::format("{}", part.hosts));
    if (row->result->status == status::kFailed) warnings.add(subject, "The case failed.");
  }
  return warnings.lines(rows.entries.size());
}

Parts side_by_side(const Rows& rows) {
  const bool small_chunks = std::ranges::any_of(
      rows.entries, [](const Entry* row) { return has_small_messages(*row->result); });
  Lines keys{rows.by_rate_name.size() == 1 ? rows.by_rate_name.front().title : "rate",
             rows.verified_alike ? "marks" : "verification_and_marks"};
  // The rate of an open loop is given, so its latency is the result.
  if (std::ranges::any_of(rows.entries,
                          [](const Entry* row) { return row->result->open_loop.has_value(); })) {
    return rows.table(rows.entries, {"operations_per_s", keys.back(), "bit_rate", "p50", "p90_us",
                                     "p99", "p999_us", "lateness_p99_us"});
  }
  append(keys, {"bit_rate", "bar", "interval", "repetitions", "algbw_mb_per_s", "chosen",
                "standing", "training_steps", "shard_imbalance", "p50_us", "p99_us",
                "messages_per_s", "fairness", "cpu_seconds_per_gb", "limit"});
  // Another tool may give only a mean, and its latency may be a case's only figure.
  if (std::ranges::any_of(rows.entries,
                          [](const Entry* row) { return row->result->source.has_value(); }))
    std::ranges::replace(keys, std::string("p50_us"), "stated_latency");
  if (rows.by_launches.size() < 2) std::erase(keys, "repetitions");
  if (!rows.curves && !small_chunks) std::erase(keys, "messages_per_s");
  return rows.table(rows.entries, keys);
}

// The table names every row's limit, so one sentence for each diagnosis is enough. Diagnoses that
// share a cause, such as TCP's receive window and a window of credits, differ in their evidence.
Parts limits_of(const Rows& rows) {
  Remarks limits;
  for (const Entry* row : rows.entries) {
    const Limit limit = row->result->limit.value_or(Limit{});
    std::string diagnosis = limit.cause;
    for (const auto& [key, figure] : limit.evidence) diagnosis += " " + key;
    limits.add(rows.labels.phrase(*row), limit_text(*row->result), diagnosis);
  }
  return paragraphs(limits.lines());
}

Lines notes_on(const Case& shown) {
  Lines notes = shown.notes;
  if (shown.mb_per_s && shown.reason) notes.push_back(outcome_text(shown));
  if (shown.status == status::kPlanned && spans_hosts(shown)) notes.push_back(layout_text(shown));
  notes.push_back(blocks_text(shown));
  return notes;
}

Parts placements_of(const Entries& rows) {
  constexpr std::size_t kMostPlacements = 8;
  Parts tables;
  for (const Entry* row : rows.size() <= kMostPlacements ? rows : Entries{}) {
    Table table = placement_table(*row->result);
    table.caption = headed(with_readable_sizes(row->name), table.caption);
    if (row->result->status == status::kPlanned && !table.rows.empty()) tables.emplace_back(table);
  }
  return tables;
}

// Each reason is given once. `psbench info` has the remedy for a skip, if that is long.
Parts without_a_rate(const Rows& rows) {
  Remarks skips;
  for (const Entry* entry : rows.report.all()) {
    std::string text = outcome_text(*entry->result);
    if (entry->result->status != status::kSkipped) continue;
    const std::size_t remedy = text.find("; ");
    if (text.size() > kTerminalWidth && remedy != std::string::npos)
      text = text.substr(0, remedy) + "; see `psbench info`";
    const bool names_itself = text.find(entry->result->params.transport()) != std::string::npos;
    skips.add(names_itself ? "" : with_readable_sizes(entry->name), text);
  }
  Parts parts =
      rows.remarks([](const Case& c) { return Lines{has_figures(c) ? "" : outcome_text(c)}; });
  append(parts, paragraphs(skips.lines()));
  return parts;
}

// Gives a sentence such as "Cases: 4 verified. a, b (Xeon, 8 cores); 2026-01-01. ...".
std::string tally_and_hosts(const Report& report) {
  std::map<std::string, int> counts;
  for (const Entry* entry : report.all())
    ++counts[with_marks(verified_text(*entry->result), entry->result->warnings, " but ")];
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
  const std::string& date = report.sources().front().document.context.date;
  return text + (date.empty() ? "" : date + ". ") + "1 MB is a million bytes.";
}

}  // namespace

Page page_of(const Report& report) {
  const Rows rows{report};
  Page page{.headline = headline_of(rows),
            .conclusion = paragraphs(conclusion_lines(report, rows.labels)),
            .warnings = warnings_of(rows),
            .origin = paragraphs({tally_and_hosts(report)})};
  if (const auto& label = report.sources().front().document.context.label;
      label && report.sources().size() == 1)
    page.title += ": " + *label;
  for (const Source& source : report.sources())
    append(page.origin, how_to_reproduce(source.document.context));

  page.sections = chart_sections(report);
  const auto add = [&](const char* title, const char* explanation, const Parts& parts,
                       std::size_t unfolded = SIZE_MAX) {
    page.sections.push_back({title, explanation, parts, unfolded});
  };
  constexpr std::size_t kFolded = 0;
  add("Side by side",
      "A bar is a median, and the line on it is its interval. Overlapping ones tie.",
      side_by_side(rows));
  if (Table table = background_table(rows.entries, rows.labels); !table.rows.empty())
    add("Under load", "A factor is the figure under load divided by the figure without load.",
        {table});
  page.sections.push_back(job_section(rows.entries, rows.labels));
  add("Servers or all-reduce", "These are the ways to take one step.", strategy_rankings(report));
  page.sections.push_back(link_section(report));
  add("Placement", "", placements_of(rows.entries));
  add("What limits it", "Each diagnosis has the figures of its first case.", limits_of(rows));
  add("Notes", "", rows.remarks(notes_on));
  add("Latency, CPU and time",
      "Latency is for one operation on one shard, or on one rank of a collective. In a bar, blue "
      "is the time spent moving data, orange adding, green verifying and grey waiting.",
      rows.table(report.measured(),
                 {"min_us", "p50_us", "mean_us", "p90_us", "p99_us", "p999_us", "max_us",
                  "cpu_seconds_per_gb", "peak_memory", "ps_time", "worker_time"}),
      kFolded);
  add("Evidence", "These are the figures behind each limit, and the counters that were not zero.",
      evidence_tables(report), kFolded);
  add("Pinning", "The CPUs and options are those that were really in force.",
      rows.table(report.measured(), {"ps_pinning", "worker_pinning", "in_force"}), kFolded);
  add("Context", "This is where and how each file was measured.", context_tables(report), kFolded);
  add("Without a rate", "These cases failed, were skipped or did not run.", without_a_rate(rows));
  return page;
}

}  // namespace psbench::results
