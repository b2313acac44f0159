#include <fmt/format.h>

#include "psbench/results/report/text.h"

namespace psbench::results {

std::string outcome_text(const Case& shown) {
  const std::string outcome =
      shown.verified ? "verified" : shown.status + ": " + shown.reason.value_or("");
  return shown.emulated ? fmt::format("{}, EMULATED ({})", outcome, *shown.emulated) : outcome;
}

Table summary_table(const std::vector<Case>& cases) {
  Table table{.columns = {{"case"},
                          {"MB/s", true},
                          {"interval", true},
                          {"n", true},
                          {"p50", true},
                          {"p99", true},
                          {"CPU s/GB", true},
                          {"result"}}};
  for (const Case& shown : cases) {
    std::vector<std::string> row(table.columns.size());
    row.front() = shown.name;
    row.back() = outcome_text(shown);
    if (shown.mb_per_s && shown.latency_us) {
      double cpu = 0;
      for (const auto& [role, cost] : shown.roles) cpu += cost.cpu_seconds_per_gb;
      row[1] = format_figure(shown.mb_per_s->median);
      row[2] = format_figure(shown.mb_per_s->ci_low) + "-" + format_figure(shown.mb_per_s->ci_high);
      row[3] = std::to_string(shown.repetitions.size());
      row[4] = format_duration_us(shown.latency_us->p50);
      row[5] = format_duration_us(shown.latency_us->p99);
      row[6] = format_figure(cpu);
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace psbench::results
