#include "psbench/results/report/evidence_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

namespace psbench::results {
namespace {

constexpr std::size_t kMostEvidenceColumns = 32;

std::string counter_text(const std::string& key, double value) {
  if (key.find("bytes") != std::string::npos) return format_rough_size(value);
  if (key.ends_with("_share") || key.ends_with("_load")) return format_figure(100 * value) + "%";
  return value == std::floor(value) ? fmt::format("{:.0f}", value) : format_figure(value);
}

Table evidence_table(const Group& group) {
  Table table{.caption = group.title, .columns = {{""}}};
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
          {entry->legend + (shown.counters.size() > 1 ? " on " + host : ""), true});
    }
  }
  if (table.columns.size() > 1 + kMostEvidenceColumns) {
    table.caption += fmt::format(" ({} more columns are in the result file)",
                                 table.columns.size() - 1 - kMostEvidenceColumns);
    table.columns.resize(1 + kMostEvidenceColumns);
  }
  for (auto& [key, by_column] : cells) {
    auto& row = table.rows.emplace_back(1, key.second);
    while (row.size() < table.columns.size()) row.emplace_back(by_column[row.size()]);
  }
  return table;
}

Table context_table(const Source& source) {
  const Context& context = source.document.context;
  Table table{.caption = source.label, .columns = {{"psbench"}, {context.psbench}}};
  const auto add = [&](const std::string& key, const std::string& value) {
    table.rows.push_back({key, value});
  };
  add("date", context.date);
  add("command", fmt::format("{}", fmt::join(context.command, " ")));
  for (const Host& host : context.hosts) {
    add("host", host.name);
    if (host.address)
      add("data network", host.address.value_or("") + " on " + host.interface.value_or(""));
    add("cpu",
        fmt::format("{}; {} cores on {} NUMA node(s)", host.cpu, host.cores, host.numa_nodes));
    add("system", host.os + ", " + host.kernel);
    for (const Facts& facts : {host.settings, host.libraries}) {
      for (const auto& [key, value] : facts) add(key, value);
    }
  }
  return table;
}

}  // namespace

Parts evidence_tables(const Report& report) {
  Parts tables;
  for (const Group& group : group_by(report.entries(), [](const Entry& entry) {
         return entry.result->counters.empty() ? "" : entry.workload;
       })) {
    tables.emplace_back(evidence_table(group));
  }
  return tables;
}

Parts context_tables(const Report& report) {
  Parts tables;
  for (const Source& source : report.sources()) tables.emplace_back(context_table(source));
  return tables;
}

}  // namespace psbench::results
