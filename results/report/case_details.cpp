#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/base/text.h"
#include "psbench/base/units.h"
#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

Table role_table(const Case& shown) {
  Table table{.columns = {{"role"},
                          {"CPUs"},
                          {"CPU s/GB", true},
                          {"peak MB", true},
                          {"moving", true},
                          {"adding", true},
                          {"verifying", true},
                          {"waiting", true}}};
  for (const auto& [role, cost] : shown.roles) {
    table.rows.push_back({role, cpus_of_role(shown, role), format_figure(cost.cpu_seconds_per_gb),
                          format_figure(static_cast<double>(cost.peak_memory_bytes) / kBytesPerMb),
                          format_percent(cost.moving_share), format_percent(cost.adding_share),
                          cost.verifying_share ? format_percent(*cost.verifying_share) : "",
                          format_percent(cost.waiting_share)});
  }
  table.drop_empty_columns();
  return table;
}

std::string warnings_and_hosts(const Case& shown) {
  std::string text;
  for (const Warning& each : shown.warnings) text += wrap(each.sentence);
  const std::string hosts = hosts_of(shown);
  return hosts.empty() ? text : text + wrap("hosts: " + hosts);
}

std::string bandwidths_line(const Case& shown) {
  if (!shown.algbw_mb_per_s) return "";
  return fmt::format("algbw {} MB/s, busbw {} MB/s\n", figure_if_any(shown.algbw_mb_per_s),
                     figure_if_any(shown.busbw_mb_per_s));
}

std::string notes_text(const Case& shown) {
  std::string text;
  if (const auto& model = shown.model) {
    text += fmt::format("model: {} elements in {} tensors, cut into {} chunks{}\n", model->elements,
                        model->tensors, model->messages,
                        has_servers(shown) ? "; imbalance " + imbalance_text(shown) : "");
  }
  if (shown.algorithm) text += wrap("algorithm: " + *shown.algorithm);
  if (shown.blocks) text += wrap(blocks_text(shown));
  for (const std::string& line : soak_summary(shown.soak.value_or(Soak{}))) text += wrap(line);
  for (const std::string& note : shown.notes) text += wrap("note: " + note);
  return text;
}

}  // namespace

std::string cpus_of_role(const Case& shown, const std::string& role) {
  std::set<int> cpus;
  for (const Task& task : shown.tasks) {
    if (task.role == role) cpus.insert(task.cpus.begin(), task.cpus.end());
  }
  return format_list({cpus.begin(), cpus.end()});
}

std::string settings_in_force(const Case& shown) {
  std::map<std::string, std::set<std::string>> values;
  for (const Task& task : shown.tasks) {
    for (const auto& [key, of_links] : task.in_force) {
      for (const std::string& value : split_trimmed(of_links, '|')) values[key].insert(value);
    }
  }
  std::string text = fmt::format("chunk={}", shown.chunk_bytes);
  for (const auto& [key, all] : values) {
    text += all.size() > 2 ? fmt::format(" {}=various", key)
                           : fmt::format(" {}={}", key, fmt::join(all, "|"));
  }
  return printable(text);
}

std::string case_details(const Case& shown) {
  if (!shown.mb_per_s || !shown.latency_us) {
    const bool dry = shown.status == status::kPlanned && !shown.soak;
    return fmt::format("{}: {}{}\n{}{}", printable(shown.name),
                       shown.mb_per_s ? format_figure(shown.mb_per_s->median) + " MB/s, " : "",
                       printable(outcome_text(shown)),
                       dry ? layout_text(shown) + "\n" + placement_text(shown) : "",
                       warnings_and_hosts(shown) + bandwidths_line(shown) + notes_text(shown));
  }
  std::string text;
  for (std::size_t worker = 0; worker < shown.worker_mb_per_s.size(); ++worker) {
    text += fmt::format("worker {} done: {:.2f} MB per second\n", worker,
                        shown.worker_mb_per_s[worker]);
  }
  const Estimate& rate = *shown.mb_per_s;
  text +=
      "\n" + wrap(fmt::format("{}: {} MB/s ({} Gbit/s), {}", shown.name, format_figure(rate.median),
                              format_figure(rate.median / kMbInAGbit), outcome_text(shown)));
  text += warnings_and_hosts(shown);
  if (shown.repetitions.size() > 1) {
    text +=
        fmt::format("median of {} launches; {:.0f}% interval {} to {}\n", shown.repetitions.size(),
                    100 * rate.confidence, format_figure(rate.ci_low), format_figure(rate.ci_high));
  }
  text += bandwidths_line(shown);
  if (has_small_messages(shown))
    text += format_count(shown.messages_per_s.value_or(0)) + " messages per second\n";
  if (!steps_text(shown).empty()) text += steps_text(shown) + " steps per second\n";
  text += fmt::format(
      "one operation: p50 {}, p99 {}, max {}\n", format_duration_us(shown.latency_us->p50),
      format_duration_us(shown.latency_us->p99), format_duration_us(shown.latency_us->max));
  text += "\n" + role_table(shown).text() + "\n" + wrap("in force: " + settings_in_force(shown));
  if (std::any_of(shown.tasks.begin(), shown.tasks.end(),
                  [](const Task& task) { return task.nic; }))
    text += "\n" + placement_text(shown) + "\n";
  if (shown.limit) text += wrap(limit_text(*shown.limit));
  if (const Table links = link_table(shown); spans_hosts(shown) && !links.rows.empty())
    text += "\n" + links.text();
  for (const SlowPart& part : shown.slow) text += wrap(slow_sentence(part));
  return text + notes_text(shown);
}

}  // namespace psbench::results
