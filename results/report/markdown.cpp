#include <fmt/format.h>

#include "psbench/results/report/report.h"
#include "psbench/results/report/strategy_ranking.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

Table summary_table(const Report& report) {
  Table table{.columns = {{"case"},
                          {"MB/s", true},
                          {"interval", true},
                          {"algbw", true},
                          {"busbw", true},
                          {"algorithm"},
                          {"n", true},
                          {"vs best", true},
                          {"steps/s", true},
                          {"imbalance", true},
                          {"p50", true},
                          {"p99", true},
                          {"CPU s/GB", true},
                          {"of ceiling", true},
                          {"limit"},
                          {"result"}}};
  for (const Entry& entry : report.entries()) {
    const Case& shown = *entry.result;
    const auto& rate = shown.mb_per_s;
    const auto& latency = shown.latency_us;
    const Limit limit = shown.limit.value_or(Limit{});
    table.rows.push_back({entry.name, rate ? format_figure(rate->median) : "",
                          rate ? format_interval(*rate) : "", figure_if_any(shown.algbw_mb_per_s),
                          figure_if_any(shown.busbw_mb_per_s), shown.algorithm.value_or(""),
                          rate ? std::to_string(shown.repetitions.size()) : "", entry.standing,
                          steps_text(shown), imbalance_text(shown),
                          latency ? format_duration_us(latency->p50) : "",
                          latency ? format_duration_us(latency->p99) : "",
                          shown.roles.empty() ? "" : format_figure(cpu_seconds_per_gb(shown.roles)),
                          limit.share && *limit.share <= 1 ? format_percent(*limit.share) : "",
                          limit.cause, outcome_text(shown)});
  }
  table.drop_empty_columns();
  return table;
}

// The diagnoses, if they are few, the hosts, and the warnings and notes.
std::vector<std::string> explanations(const Report& report) {
  constexpr std::size_t kMostWorthReading = 24;
  std::vector<std::string> lines;
  for (const Entry& entry : report.entries()) {
    const auto& limit = entry.result->limit;
    if (limit) lines.push_back(fmt::format("{}: {}", entry.name, limit_text(*limit)));
  }
  if (lines.size() > kMostWorthReading) lines.clear();
  if (const std::string hosts = hosts_of(report.all()); !hosts.empty())
    lines.push_back("Hosts: " + hosts);
  std::map<std::string, std::vector<std::string>> cases_by_note;
  for (const Entry& entry : report.entries()) {
    for (const std::string& note : remarks_on(*entry.result))
      cases_by_note[note].push_back(entry.name);
  }
  for (const auto& [note, names] : cases_by_note) {
    lines.push_back(
        fmt::format("{}{}: {}", names.front(),
                    names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "", note));
  }
  return lines;
}

}  // namespace

std::string render_markdown(const Report& report) {
  std::string text = summary_table(report).markdown();
  for (const auto& tables : {strategy_rankings(report), link_tables(report)}) {
    for (const auto& [name, table] : tables)
      text += fmt::format("\n{}\n\n{}", escape_markdown(name), table.markdown());
  }
  const std::vector<std::string> lines = explanations(report);
  if (!lines.empty()) text += "\n";
  for (const std::string& line : lines) text += "- " + escape_markdown(line) + "\n";
  return text;
}

}  // namespace psbench::results
