// Ranks the ways to take a model's step: servers, all-reduce, or each for its own tensors.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "psbench/results/format/released.h"
#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// Beside the strategy, these parameters tell the ways of taking a step apart.
const Lines& keys_of_a_way() {
  static const Lines keys{"ps", "colocate", "placement", "algorithm", "block", "touch", "ps_cpus"};
  return keys;
}

std::string step_of(const Entry& entry) {
  const Case& shown = *entry.result;
  if (!pattern_of(shown).is_training_step() || !shown.params.is_on("sync") || !shown.steps_per_s)
    return "";
  Lines without = keys_of_a_way();
  without.emplace_back("strategy");
  return fmt::format("One step on {}, {}", entry.legend, describe_workload(shown, without));
}

std::string way_of(const Case& shown) {
  std::string way = shown.params.strategy();
  if (has_servers(shown)) way += fmt::format(", ps={}", shown.params.ps());
  for (const auto& [key, value] : named_params_of(shown)) {
    if (std::ranges::count(keys_of_a_way(), key) > 0) way += fmt::format(", {}={}", key, value);
  }
  return way;
}

double steps_of(const Entry* entry) { return entry->result->steps_per_s.value_or(0); }

// Their rates count different payloads, so they are compared as steps.
Estimate step_rate_of(const Case& shown) {
  return scaled_by(total_rate(shown), 1 / (operation_mb(shown) * shown.params.workers()));
}

Table ranking_of(const Group& step) {
  Entries ways = step.entries;
  std::ranges::sort(ways, {}, [](const Entry* e) {
    return std::tuple(!may_be_ranked(*e->result), -steps_of(e), e);
  });
  Entries ranked = ways;
  std::erase_if(ranked, [](const Entry* way) { return !may_be_ranked(*way->result); });
  Lines standings = standings_of(ranked, step_rate_of);
  standings.resize(ways.size(), kNotRanked);
  Table table = Table::with_columns(
      {"strategy", "steps/s", "vs best", "busiest host", "receives", "sends"}, step.title);
  for (const Entry* way : ways) {
    const Case& shown = *way->result;
    const HostTraffic host = shown.busiest_host.value_or(HostTraffic{});
    const auto size = [&](std::uint64_t bytes) {
      return shown.busiest_host ? format_rough_size(static_cast<double>(bytes)) : "";
    };
    table.rows.push_back({with_marks(way_of(shown), shown.warnings), format_figure(steps_of(way)),
                          standings[table.rows.size()], host.name, size(host.bytes_in),
                          size(host.bytes_out)});
  }
  return table;
}

}  // namespace

Parts strategy_rankings(const Report& report) {
  Parts tables;
  for (const Group& step : group_by(report.all(), step_of)) {
    const auto strategy = [](const Entry& way) { return way.result->params.strategy(); };
    if (group_by(step.entries, strategy).size() > 1) tables.emplace_back(ranking_of(step));
  }
  return tables;
}

}  // namespace psbench::results
