#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "psbench/results/links.h"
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
                          {"waiting", true}}};
  for (const auto& [role, cost] : shown.roles) {
    table.rows.push_back({role, cpus_of_role(shown, role), format_figure(cost.cpu_seconds_per_gb),
                          format_figure(static_cast<double>(cost.peak_memory_bytes) / kBytesPerMb),
                          format_percent(cost.moving_share), format_percent(cost.adding_share),
                          format_percent(cost.waiting_share)});
  }
  return table;
}

std::string notes_text(const Case& shown) {
  std::string text;
  if (const auto& model = shown.model) {
    text += fmt::format("model: {} elements in {} tensors, sent as {} messages; imbalance {}\n",
                        model->elements, model->tensors, model->messages, imbalance_text(shown));
  }
  for (const std::string& line : soak_summary(shown.soak.value_or(Soak{}))) text += line + "\n";
  for (const std::string& note : shown.notes) text += fmt::format("note: {}\n", printable(note));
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
    for (const auto& [key, value] : task.in_force) values[key].insert(value);
  }
  std::string text = fmt::format("chunk={}", shown.chunk_bytes);
  for (const auto& [key, all] : values) {
    text += all.size() > 2 ? fmt::format(" {}=various", key)
                           : fmt::format(" {}={}", key, fmt::join(all, "|"));
  }
  return printable(text);
}

std::string format_list(const std::vector<int>& ascending) {
  std::vector<std::string> runs;
  for (std::size_t first = 0, last = 0; first < ascending.size(); first = ++last) {
    while (last + 1 < ascending.size() && ascending[last + 1] == ascending[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ascending[first])
                                 : fmt::format("{}-{}", ascending[first], ascending[last]));
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

std::string case_details(const Case& shown) {
  if (!shown.mb_per_s || !shown.latency_us) {
    const bool dry = shown.status == status::kPlanned && !shown.soak;
    return fmt::format("{}: {}{}\n{}{}", printable(shown.name),
                       shown.mb_per_s ? format_figure(shown.mb_per_s->median) + " MB/s, " : "",
                       printable(outcome_text(shown)), dry ? seating_text(shown) + "\n" : "",
                       notes_text(shown));
  }
  std::string text;
  for (std::size_t worker = 0; worker < shown.worker_mb_per_s.size(); ++worker) {
    text += fmt::format("worker {} done: {:.2f} MB per second\n", worker,
                        shown.worker_mb_per_s[worker]);
  }
  const Estimate& rate = *shown.mb_per_s;
  text += fmt::format("\n{}: {} MB/s, {}\n", printable(shown.name), format_figure(rate.median),
                      outcome_text(shown));
  if (shown.repetitions.size() > 1) {
    text +=
        fmt::format("median of {} launches; {:.0f}% interval {} to {}\n", shown.repetitions.size(),
                    100 * rate.confidence, format_figure(rate.ci_low), format_figure(rate.ci_high));
  }
  if (!steps_text(shown).empty()) text += steps_text(shown) + " steps per second\n";
  text += fmt::format(
      "one operation: p50 {}, p99 {}, max {}\n", format_duration_us(shown.latency_us->p50),
      format_duration_us(shown.latency_us->p99), format_duration_us(shown.latency_us->max));
  text += fmt::format("\n{}\nin force: {}\n", role_table(shown).text(), settings_in_force(shown));
  if (shown.limit) text += shown.limit->sentence + "\n";
  if (const Table links = link_table(shown); spans_hosts(shown) && !links.rows.empty())
    text += "\n" + links.text();
  for (const SlowPart& part : shown.slow) text += printable(part.sentence) + "\n";
  return text + notes_text(shown);
}

}  // namespace psbench::results
