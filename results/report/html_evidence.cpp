#include "psbench/results/report/html_evidence.h"

#include <fmt/format.h>

#include <cmath>

#include "psbench/results/report/html_page.h"

namespace psbench::results {
namespace {

// More would make the page crawl. The result file has them all.
constexpr std::size_t kMostEvidenceTables = 120;
constexpr std::size_t kMostEvidenceColumns = 32;

std::string counter_text(const std::string& key, double value) {
  if (key.find("bytes") != std::string::npos) return format_rough_size(value);
  if (key.ends_with("_share") || key.ends_with("_load")) return format_figure(100 * value) + "%";
  return value == std::floor(value) ? fmt::format("{:.0f}", value) : format_figure(value);
}

std::string evidence_table(const Group& group) {
  Table table{.columns = {{""}}};
  // The limit's own rows come first.
  std::map<std::pair<bool, std::string>, std::map<std::size_t, std::string>> cells;
  for (const Entry* entry : group.entries) {
    const Case& shown = *entry->result;
    if (const auto& limit = shown.limit) {
      cells[{false, "limit"}][table.columns.size()] = limit->cause;
      for (const auto& [key, value] : limit->evidence)
        cells[{false, "limit: " + key}][table.columns.size()] = counter_text(key, value);
    }
    for (const auto& [host, counters] : shown.counters) {
      for (const auto& [key, value] : counters) {
        if (value != 0) cells[{true, key}][table.columns.size()] = counter_text(key, value);
      }
      table.columns.push_back(
          {entry->series + (shown.counters.size() > 1 ? " on " + host : ""), true});
    }
  }
  const std::size_t hidden =
      table.columns.size() - std::min(table.columns.size(), 1 + kMostEvidenceColumns);
  table.columns.resize(table.columns.size() - hidden);
  for (auto& [key, by_column] : cells) {
    auto& row = table.rows.emplace_back(1, escape_xml(key.second));
    while (row.size() < table.columns.size()) row.push_back(escape_xml(by_column[row.size()]));
  }
  return html_table(table, hidden == 0 ? group.title
                                       : fmt::format("{} ({} more columns are in the result file)",
                                                     group.title, hidden));
}

}  // namespace

std::vector<std::string> evidence_tables(const Report& report) {
  std::vector<std::string> tables;
  for (const Group& group : group_by(report.entries(), [](const Entry& entry) {
         return entry.result->counters.empty() ? "" : entry.workload;
       })) {
    if (tables.size() < kMostEvidenceTables) tables.push_back(evidence_table(group));
  }
  return tables;
}

}  // namespace psbench::results
