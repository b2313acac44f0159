#include "psbench/results/report/strategy_ranking.h"
#include "psbench/results/report/marks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace psbench::results {
namespace {

// What tells the ways apart, beside the strategy.
const std::vector<std::string>& keys_of_a_way() {
  static const std::vector<std::string> keys{"ps",    "colocate", "placement", "algorithm",
                                             "block", "touch",    "ps_cpus"};
  return keys;
}

std::string step_of(const Entry& entry) {
  const Case& shown = *entry.result;
  const std::string& strategy = shown.params.strategy;
  const bool whole_step = strategy == "both" || strategy == "allreduce" || strategy == "hybrid";
  if (!whole_step || !shown.params.sync || !shown.steps_per_s) return "";
  std::vector<std::string> without = keys_of_a_way();
  without.emplace_back("strategy");
  return fmt::format("One step on {}, {}", entry.series, describe_workload(shown, without));
}

std::string way_of(const Case& shown) {
  std::string way = shown.params.strategy;
  if (has_servers(shown)) way += fmt::format(", ps={}", shown.params.ps);
  for (const auto& [key, value] : unusual_settings(shown)) {
    if (std::count(keys_of_a_way().begin(), keys_of_a_way().end(), key) > 0)
      way += fmt::format(", {}={}", key, value);
  }
  return way;
}

double steps_of(const Entry* entry) { return entry->result->steps_per_s.value_or(0); }

// Their rates count different payloads, so they are compared as steps.
Estimate step_rate_of(const Case& shown) {
  const Estimate rate = shown.mb_per_s.value_or(Estimate{});
  const double megabytes = operation_mb(shown) * shown.params.workers;
  return {rate.median / megabytes, rate.ci_low / megabytes, rate.ci_high / megabytes};
}

Table ranking_of(std::vector<const Entry*> ways) {
  std::sort(ways.begin(), ways.end(), [](const Entry* a, const Entry* b) {
    return std::tuple(!may_be_ranked(*a->result), -steps_of(a), a) <
           std::tuple(!may_be_ranked(*b->result), -steps_of(b), b);
  });
  std::vector<const Entry*> ranked = ways;
  std::erase_if(ranked, [](const Entry* way) { return !may_be_ranked(*way->result); });
  std::vector<std::string> standings = standings_of(ranked, step_rate_of);
  standings.resize(ways.size(), kNotRanked);
  Table table{.columns = {{"strategy"},
                          {"steps/s", true},
                          {"vs best", true},
                          {"busiest host"},
                          {"MB in", true},
                          {"MB out", true}}};
  for (const Entry* way : ways) {
    const Case& shown = *way->result;
    const HostTraffic host = shown.busiest_host.value_or(HostTraffic{});
    const auto megabytes = [&](std::uint64_t bytes) {
      return shown.busiest_host ? format_figure(static_cast<double>(bytes) / kBytesPerMb) : "";
    };
    table.rows.push_back({with_marks(way_of(shown), shown.warnings), format_figure(steps_of(way)),
                          standings[table.rows.size()], host.name, megabytes(host.bytes_in),
                          megabytes(host.bytes_out)});
  }
  return table;
}

}  // namespace

std::vector<std::pair<std::string, Table>> strategy_rankings(const Report& report) {
  std::vector<std::pair<std::string, Table>> tables;
  for (const Group& step : group_by(report.entries(), step_of)) {
    std::set<std::string> strategies;
    for (const Entry* way : step.entries) strategies.insert(way->result->params.strategy);
    if (strategies.size() > 1) tables.emplace_back(step.title, ranking_of(step.entries));
  }
  return tables;
}

}  // namespace psbench::results
