// These tables show what a report's figures rest on.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

constexpr std::size_t kMostEvidenceColumns = 32;

std::string counter_text(const std::string& key, double value) {
  if (key.find("bytes") != std::string::npos) return format_rough_size(value);
  if (key.ends_with("_share") || key.ends_with("_load")) return format_figure(100 * value) + "%";
  return value == std::floor(value) ? fmt::format("{:.0f}", value) : format_figure(value);
}

Table evidence_table(const Group& group) {
  Table table = Table::with_columns({""}, group.title);
  std::size_t columns = 0;
  for (const Entry* entry : group.entries) {
    const Limit limit = entry->result->limit.value_or(Limit{});
    const auto& by_host = entry->result->counters;
    for (const auto& [host, counters] : by_host) {
      if (++columns > kMostEvidenceColumns) continue;
      const std::string column = entry->legend + (by_host.size() > 1 ? " on " + host : "");
      if (host == by_host.begin()->first) {
        table.set("limit", column, limit.cause);
        for (const auto& [key, value] : limit.evidence)
          table.set("limit: " + key, column, counter_text(key, value));
      }
      for (const auto& [key, value] : counters) {
        if (value != 0) table.set(key, column, counter_text(key, value));
      }
    }
  }
  // The limit's own rows come first.
  std::ranges::sort(table.rows, {}, [](const auto& row) {
    return std::pair(!row[0].text.starts_with("limit"), row[0].text);
  });
  if (columns > kMostEvidenceColumns)
    table.caption +=
        fmt::format(" ({} more columns are in the result file)", columns - kMostEvidenceColumns);
  return table;
}

}  // namespace

Parts evidence_tables(const Report& report) {
  const auto workload = [](const Entry& e) { return e.result->counters.empty() ? "" : e.workload; };
  Parts tables;
  for (const Group& group : group_by(report.all(), workload))
    tables.emplace_back(evidence_table(group));
  return tables;
}

void add_software_rows(Table& table, const Host& host) {
  table.rows.push_back({"system", host.os + ", " + host.kernel});
  for (const Facts& facts : {host.settings, host.libraries}) {
    for (const auto& [key, value] : facts) table.rows.push_back({key, value});
  }
}

Parts context_tables(const Report& report) {
  Parts tables;
  for (const auto& [label, document] : report.sources()) {
    const Context& context = document.context;
    Table table = Table::with_columns({"psbench", context.psbench}, label);
    table.rows = {{"date", context.date},
                  {"command", fmt::format("{}", fmt::join(context.command, " "))}};
    for (const Host& host : context.hosts) {
      table.rows.push_back({"host", host.name});
      if (host.address)
        table.rows.push_back(
            {"data network", *host.address + " on " + host.interface.value_or("")});
      table.rows.push_back({"cpu", fmt::format("{}; {} cores on {} NUMA node(s)", host.cpu,
                                               host.cores, host.numa_nodes)});
      add_software_rows(table, host);
    }
    tables.emplace_back(table);
  }
  return tables;
}

}  // namespace psbench::results
