#include <fmt/format.h>

#include <algorithm>

#include "psbench/results/links.h"
#include "psbench/results/report/report.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

Table summary_table(const Report& report) {
  Table table{.columns = {{"case"},
                          {"MB/s", true},
                          {"interval", true},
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
    table.rows.push_back(
        {entry.name, rate ? format_figure(rate->median) : "", rate ? format_interval(*rate) : "",
         rate ? std::to_string(shown.repetitions.size()) : "", entry.standing, steps_text(shown),
         imbalance_text(shown), latency ? format_duration_us(latency->p50) : "",
         latency ? format_duration_us(latency->p99) : "",
         shown.roles.empty() ? "" : format_figure(cpu_seconds_per_gb(shown.roles)),
         limit.share ? format_percent(*limit.share) : "", limit.cause, outcome_text(shown)});
  }
  table.drop_empty_columns();
  return table;
}

// If they are many, only those with something slow in them.
std::vector<std::pair<std::string, Table>> link_tables(const Report& report) {
  constexpr std::size_t kMostTables = 8;
  std::vector<std::pair<std::string, Table>> tables;
  for (const Entry& entry : report.entries()) {
    const Case& shown = *entry.result;
    const bool wanted = report.entries().size() <= kMostTables || !shown.slow.empty();
    if (!wanted || !spans_hosts(shown) || tables.size() == kMostTables) continue;
    if (Table table = link_table(shown); table.rows.size() * (table.columns.size() - 1) > 1)
      tables.emplace_back(entry.name, std::move(table));
  }
  return tables;
}

// The diagnoses, if they are few, and the notes.
std::vector<std::string> explanations(const Report& report) {
  constexpr std::size_t kMostWorthReading = 24;
  std::vector<std::string> lines;
  for (const Entry& entry : report.entries()) {
    const auto& limit = entry.result->limit;
    if (limit && limit->share) lines.push_back(fmt::format("{}: {}", entry.name, limit->sentence));
  }
  if (lines.size() > kMostWorthReading) lines.clear();
  std::map<std::string, std::vector<std::string>> cases_by_note;
  for (const Entry& entry : report.entries()) {
    const Case& shown = *entry.result;
    for (const std::string& note : shown.notes) cases_by_note[note].push_back(entry.name);
    for (const SlowPart& part : shown.slow) cases_by_note[part.sentence].push_back(entry.name);
    for (const std::string& line : soak_summary(shown.soak.value_or(Soak{})))
      cases_by_note[line].push_back(entry.name);
    if (shown.status == status::kPlanned && spans_hosts(shown))
      cases_by_note[seating_text(shown)].push_back(entry.name);
  }
  for (const auto& [note, names] : cases_by_note) {
    lines.push_back(
        fmt::format("{}{}: {}", names.front(),
                    names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "", note));
  }
  return lines;
}

}  // namespace

std::string outcome_text(const Case& shown) {
  std::string outcome = shown.status + ": " + shown.reason.value_or("");
  if (shown.status == status::kOk) outcome = shown.verified ? "verified" : "NOT verified";
  // So that UCX over TCP or shared memory is never taken for RDMA.
  if (!shown.tasks.empty() && shown.tasks.back().in_force.contains("ucx.lanes"))
    outcome += ", over " + shown.tasks.back().in_force.at("ucx.lanes");
  if (shown.tunnelled.value_or(false)) outcome += ", through ssh tunnels";
  if (shown.shared_gpu.value_or(false)) outcome += ", both ends on one GPU";
  return shown.emulated ? fmt::format("{}, EMULATED ({})", outcome, *shown.emulated) : outcome;
}

std::string steps_text(const Case& shown) {
  const bool like_training = !shown.params.model.empty() || shown.params.sync;
  return like_training && shown.steps_per_s ? format_figure(*shown.steps_per_s) : "";
}

std::string imbalance_text(const Case& shown) {
  return shown.model ? fmt::format("{:.1f}%", 100 * shown.model->imbalance) : "";
}

std::string format_interval(const Estimate& estimate) {
  return format_figure(estimate.ci_low) + "-" + format_figure(estimate.ci_high);
}

std::string render_table(const Report& report) {
  std::string text = summary_table(report).text();
  for (const auto& [name, table] : link_tables(report))
    text += fmt::format("\n{}\n{}", printable(name), table.text());
  const std::vector<std::string> lines = explanations(report);
  if (!lines.empty()) text += "\n";
  for (const std::string& line : lines) text += printable(line) + "\n";
  return text;
}

std::string render_markdown(const Report& report) {
  std::string text = summary_table(report).markdown();
  for (const auto& [name, table] : link_tables(report))
    text += fmt::format("\n{}\n\n{}", escape_markdown(name), table.markdown());
  const std::vector<std::string> lines = explanations(report);
  if (!lines.empty()) text += "\n";
  for (const std::string& line : lines) text += "- " + escape_markdown(line) + "\n";
  return text;
}

}  // namespace psbench::results
