#include <fmt/format.h>

#include <algorithm>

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
         rate ? std::to_string(shown.repetitions.size()) : "", entry.standing,
         latency ? format_duration_us(latency->p50) : "",
         latency ? format_duration_us(latency->p99) : "",
         shown.roles.empty() ? "" : format_figure(cpu_seconds_per_gb(shown.roles)),
         limit.share ? format_percent(*limit.share) : "", limit.cause, outcome_text(shown)});
  }
  table.drop_empty_columns();
  return table;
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
    for (const std::string& note : entry.result->notes) cases_by_note[note].push_back(entry.name);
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
  if (shown.shared_gpu.value_or(false)) outcome += ", both ends on one GPU";
  return shown.emulated ? fmt::format("{}, EMULATED ({})", outcome, *shown.emulated) : outcome;
}

std::string format_interval(const Estimate& estimate) {
  return format_figure(estimate.ci_low) + "-" + format_figure(estimate.ci_high);
}

std::string render_table(const Report& report) {
  std::string text = summary_table(report).text();
  const std::vector<std::string> lines = explanations(report);
  if (!lines.empty()) text += "\n";
  for (const std::string& line : lines) text += printable(line) + "\n";
  return text;
}

std::string render_markdown(const Report& report) {
  std::string text = summary_table(report).markdown();
  const std::vector<std::string> lines = explanations(report);
  if (!lines.empty()) text += "\n";
  for (const std::string& line : lines) text += "- " + escape_markdown(line) + "\n";
  return text;
}

}  // namespace psbench::results
