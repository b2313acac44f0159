#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/job_text.h"
#include "psbench/results/report/load_text.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

Table role_table(const Case& shown) {
  Table table = Table::with_columns(
      {"role", "CPUs", "CPU s/GB", "peak memory", "moving", "adding", "verifying", "waiting"});
  for (const auto& [role, cost] : shown.roles) {
    table.rows.push_back({role, cpus_of_role(shown, role), format_figure(cost.cpu_seconds_per_gb),
                          format_rough_size(static_cast<double>(cost.peak_memory_bytes)),
                          format_percent(cost.moving_share), format_percent(cost.adding_share),
                          cost.verifying_share ? format_percent(*cost.verifying_share) : "",
                          format_percent(cost.waiting_share)});
  }
  return table;
}

// Gives the case's name, rate and outcome, then its warnings and its other figures.
Parts outcome_and_figures(const Case& shown, bool full) {
  const Estimate rate = shown_rate(shown);
  const std::string outcome =
      fmt::format("{}: {}{}", with_readable_sizes(shown.name),
                  shown.mb_per_s ? rate_text(shown) + ", " : "", outcome_text(shown));
  // Scripts search for the reason of a failure, so it stays on one line.
  Parts parts = paragraphs(
      {outcome}, shown.latency_us ? Paragraph::Style::Plain : Paragraph::Style::Unwrapped);
  if (shown.status == status::kPlanned && !shown.soak && !shown.latency_us &&
      (!shown.step || spans_hosts(shown)))
    parts.emplace_back(Paragraph{layout_text(shown), Paragraph::Style::Unwrapped});
  Lines lines;
  for (const Warning& each : shown.warnings) lines.push_back(each.sentence);
  if (const std::string hosts = hosts_of(shown); !hosts.empty()) lines.push_back("hosts: " + hosts);
  if (shown.mb_per_s && shown.repetitions.size() > 1) {
    lines.push_back(fmt::format("median of {} launches; {} interval {} to {}",
                                shown.repetitions.size(), format_percent(rate.confidence),
                                format_byte_rate(rate.ci_low), format_byte_rate(rate.ci_high)));
  }
  if (shown.algbw_mb_per_s) lines.push_back("algbw " + format_rate(*shown.algbw_mb_per_s));
  // In a stream of bulk data, an operation's time mostly shows how many were in flight.
  const bool is_stream = shown.auto_size && !full;
  if (shown.auto_size && shown.operation_bytes && full)
    lines.push_back("chosen size: " +
                    format_rough_size(static_cast<double>(*shown.operation_bytes)));
  if (has_small_messages(shown) && !is_stream && !shown.open_loop)
    lines.push_back(format_count(shown.messages_per_s.value_or(0)) + " messages per second");
  if (!steps_text(shown).empty() && !(shown.step && shown.open_loop))
    lines.push_back(steps_text(shown) + " steps per second");
  lines.push_back(open_loop_text(shown));
  if (shown.latency_us && !is_stream && !shown.step)
    lines.push_back("latency " + latency_text(*shown.latency_us));
  append(lines, {retransmissions_text(shown), shares_text(shown)});
  append(parts, paragraphs(lines));
  return parts;
}

Lines closing_notes(const Case& shown) {
  Lines lines;
  for (const SlowPart& part : shown.slow) lines.push_back(slow_sentence(part));
  if (const auto& model = shown.model) {
    lines.push_back(fmt::format("model: {} elements in {} tensors, cut into {} chunks{}",
                                model->elements, model->tensors, model->messages,
                                has_servers(shown) ? "; imbalance " + imbalance_text(shown) : ""));
  }
  if (shown.algorithm) lines.push_back("algorithm: " + *shown.algorithm);
  lines.push_back(blocks_text(shown));
  append(lines, soak_summary(shown));
  for (const std::string& note : shown.notes) lines.push_back("note: " + note);
  return lines;
}

}  // namespace

std::string cpus_of_role(const Case& shown, const std::string& role) {
  std::set<int> cpus;
  for (const TaskRecord& task : shown.tasks) {
    if (task.role == role) cpus.insert(task.cpus.begin(), task.cpus.end());
  }
  return format_list({cpus.begin(), cpus.end()});
}

std::string settings_in_force(const Case& shown) {
  std::map<std::string, std::set<std::string>> values;
  for (const TaskRecord& task : shown.tasks) {
    for (const auto& [key, of_links] : task.in_force) {
      for (const std::string& value : split_trimmed(of_links, '|')) values[key].insert(value);
    }
  }
  for (const auto& [key, value] : shown.source_facts.value_or(Facts{})) values[key].insert(value);
  Lines settings;
  if (!shown.source) settings.push_back(fmt::format("chunk={}", shown.chunk_bytes));
  for (const auto& [key, all] : values) {
    settings.push_back(all.size() > 2 ? fmt::format("{}=various", key)
                                      : fmt::format("{}={}", key, fmt::join(all, "|")));
  }
  return fmt::format("{}", fmt::join(settings, " "));
}

Page details_page(const Case& shown, Verbosity verbosity) {
  const bool full = verbosity == Verbosity::Full;
  const bool measured = shown.mb_per_s && shown.latency_us;
  Lines workers;
  for (const double rate : measured && !shown.step ? shown.worker_mb_per_s : std::vector<double>{})
    workers.push_back(fmt::format("worker {} done: {:.2f} MB per second", workers.size(), rate));
  const bool dry = !measured && shown.status == status::kPlanned && !shown.soak;
  const bool uses_nics =
      std::ranges::any_of(shown.tasks, [](const TaskRecord& task) { return task.nic.has_value(); });
  Parts details;
  if (measured && full)
    details = {role_table(shown), Paragraph{"in force: " + settings_in_force(shown)}};
  if ((dry && (full || !shown.step)) || (measured && uses_nics && full))
    details.emplace_back(placement_table(shown));
  if (measured) details.emplace_back(nic_table(shown));
  append(details, paragraphs({limit_text(shown)}));
  if (measured && spans_hosts(shown) && (full || shown.tasks.size() > 2))
    details.emplace_back(link_table(shown));
  append(details, paragraphs(closing_notes(shown)));
  return {.sections = {{"Workers", "", paragraphs(workers)},
                       {"Result", "", outcome_and_figures(shown, full)},
                       {"Under load", "", background_parts(shown)},
                       {"Details", "", details},
                       {"The job's step", "", job_parts(shown)}}};
}

}  // namespace psbench::results
