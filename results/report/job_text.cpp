#include "psbench/results/report/job_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "psbench/results/report/load_text.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

constexpr const char* kAlgorithmCaveat =
    "These are psbench's own algorithms, rings and direct exchanges, and not NCCL's. Operations "
    "run one after the other, and a job that overlaps them with compute hides some of this time.";

// Ranks with the same load and the same links differ by less than this.
constexpr double kStandsOut = 1.25;

std::string time_text(double seconds) { return format_duration_us(seconds * 1e6); }

std::string size_text(double bytes) { return bytes > 0 ? format_rough_size(bytes) : ""; }

// A row's weight is the time that all ranks together spent in it.
double weight_of(const ScheduleRow& row) { return row.seconds.value_or(0) * row.all_ranks; }

// A case that runs a schedule.
struct ShownJob {
  const Case& shown;
  JobStep step = shown.step.value_or(JobStep{});
  std::vector<ScheduleRow> rows = shown.schedule.value_or(std::vector<ScheduleRow>{});

  [[nodiscard]] double waiting_weight() const {
    return step.waiting_seconds.value_or(0) * shown.params.workers();
  }
  /// It is 0 if there are no shares to show.
  [[nodiscard]] double whole_weight() const {
    double sum = waiting_weight();
    for (const ScheduleRow& row : rows) sum += weight_of(row);
    return step.is_request ? 0 : sum;
  }
};

Table traffic_table(const ShownJob& job) {
  Table table{.columns = {{"group"},
                          {"operation"},
                          {"ranks"},
                          {"size"},
                          {"count"},
                          {"sent", 1},
                          {"in host"},
                          {"least time"},
                          {"time"},
                          {"share"},
                          {"algbw", 2},
                          {"send rate", 3}}};
  const double all = job.whole_weight();
  for (const ScheduleRow& row : job.rows) {
    const double seconds = row.seconds.value_or(0);
    const auto rate_of = [&](std::uint64_t bytes) {
      const double moved = static_cast<double>(bytes) * job.step.scale / kBytesPerMb;
      return seconds > 0 && bytes > 0 && row.sent_bytes > 0 ? format_byte_rate(moved / seconds)
                                                            : "";
    };
    table.rows.push_back({row.group, row.operation, std::to_string(row.ranks),
                          (row.max_bytes ? "~" : "") + size_text(static_cast<double>(row.bytes)),
                          std::to_string(row.count), size_text(static_cast<double>(row.sent_bytes)),
                          size_text(static_cast<double>(row.within_host_bytes)),
                          !row.seconds && row.least_seconds > 0 ? time_text(row.least_seconds) : "",
                          row.seconds ? time_text(seconds) : "",
                          all > 0 ? format_percent(weight_of(row) / all) : "",
                          rate_of(row.buffer_bytes), rate_of(row.sent_bytes)});
  }
  return table;
}

std::string group_shares_text(const ShownJob& job) {
  constexpr double kLeastWaitingShare = 0.005;
  std::map<std::string, double> by_group;
  for (const ScheduleRow& row : job.rows) by_group[row.group] += weight_of(row);
  const double all = job.whole_weight();
  if (job.waiting_weight() > kLeastWaitingShare * all)
    by_group["waiting for a sender"] = job.waiting_weight();
  if (by_group.size() < 2 || all <= 0) return "";
  std::multimap<double, std::string, std::greater<>> by_weight;
  for (const auto& [group, weight] : by_group) by_weight.emplace(weight, group);
  Lines shares;
  for (const auto& [weight, group] : by_weight)
    shares.push_back(group + " " + format_percent(weight / all));
  return fmt::format("{}", fmt::join(shares, ", "));
}

std::string slowest_rank_text(const Case& shown, const JobStep& step) {
  if (!step.slowest_rank || shown.tasks.size() < 3) return "";
  std::string name = *step.slowest_rank;
  const auto task = std::ranges::find(shown.tasks, name, &TaskRecord::name);
  if (task != shown.tasks.end() && shown.host_count > 1) name += " on " + task->host;
  const double factor = step.slowest_factor.value_or(1);
  return fmt::format(
      "The slowest rank is {}, whose transfers and delays took {} times as long as the median "
      "rank's{}.",
      name, format_figure(factor), factor < kStandsOut ? ", so none stands out" : "");
}

std::string least_time_text(const JobStep& step) {
  std::string text = fmt::format(
      "With a link of {} for each rank, {} needs at least {}", format_bit_rate(step.link_mb_per_s),
      step.is_request ? "a request" : "a step's traffic", time_text(step.least_seconds));
  if (const double real = step.real_seconds.value_or(0) * step.job_steps; real > 0)
    text +=
        fmt::format(", which is {} of the real step", format_percent(step.least_seconds / real));
  return text + ". --link-rate sets another rate.";
}

std::string measured_time_text(const Case& shown, const JobStep& step) {
  const double seconds = step.communication_seconds.value_or(0);
  std::string text = "A step's communication takes " + time_text(seconds);
  if (step.is_request && shown.latency_us) {
    text = fmt::format("A request's transfer time{}: {}",
                       shown.open_loop ? ", from when it was due" : "",
                       latency_text(*shown.latency_us));
  } else if (step.compute_seconds > 0) {
    text += fmt::format(", and with its compute gaps {}", time_text(step.seconds.value_or(0)));
  }
  if (step.scale < 1) {
    text += fmt::format(". At the same rates, {} would take {} at full size",
                        step.is_request ? "the mean transfer alone" : "the communication",
                        time_text(seconds / step.scale));
  }
  return text + ".";
}

std::string share_of_real_text(const JobStep& step) {
  if (!step.share_of_real) return "";
  const std::string real = time_text(step.real_seconds.value_or(0));
  return fmt::format(
      "That {} {} of the job's {}.", step.scale < 1 ? "would be" : "is",
      format_percent(*step.share_of_real),
      step.job_steps > 1 ? fmt::format("{} steps of {}", step.job_steps, real) : "step of " + real);
}

Lines findings_on_step(const ShownJob& job) {
  const auto& [shown, step, rows] = job;
  Lines lines;
  if (step.job_steps > 1)
    lines.push_back(fmt::format("A step here holds {} of the job's steps.", step.job_steps));
  if (step.is_request && shown.operation_bytes) {
    lines.push_back(fmt::format(
        "A request has {}{}.", format_rough_size(static_cast<double>(*shown.operation_bytes)),
        shown.params.text("requests").empty() ? "" : ", on average over the whole trace"));
  }
  if (!step.seconds) {
    lines.push_back(least_time_text(step));
    if (step.compute_seconds > 0)
      lines.push_back(fmt::format("Its compute gaps take {}.", time_text(step.compute_seconds)));
    return lines;
  }
  append(lines, {measured_time_text(shown, step), share_of_real_text(step)});
  if (const std::string shares = group_shares_text(job); !shares.empty())
    lines.push_back(fmt::format("By group: {}.", shares));
  lines.push_back(slowest_rank_text(shown, step));
  return lines;
}

Parts traffic_and_findings(const Case& shown, const std::string& caption) {
  if (!shown.step || !shown.schedule) return {};
  Table table = traffic_table({shown});
  table.caption = caption;
  Parts parts{table};
  append(parts, paragraphs(findings_on_step({shown})));
  return parts;
}

Table step_table(const Entries& jobs, const RowLabels& labels) {
  Table table = Table::with_columns(
      {"case", "least time", "communication", "of the real step", "slowest rank", "by group"});
  for (const Entry* row : jobs) {
    const ShownJob job{*row->result};
    const JobStep& step = job.step;
    table.rows.push_back({labels.phrase(*row), step.seconds ? "" : time_text(step.least_seconds),
                          step.communication_seconds ? time_text(*step.communication_seconds) : "",
                          step.share_of_real ? format_percent(*step.share_of_real) : "",
                          step.slowest_factor >= kStandsOut ? step.slowest_rank.value_or("") : "",
                          group_shares_text(job)});
  }
  return table;
}

}  // namespace

Parts job_parts(const Case& shown) {
  Parts parts = traffic_and_findings(shown, "One rank's part in a step");
  if (!parts.empty() && !shown.step.value_or(JobStep{}).is_request)
    parts.emplace_back(Paragraph{kAlgorithmCaveat});
  return parts;
}

Section job_section(const Entries& rows, const RowLabels& labels) {
  constexpr std::size_t kMostUnfolded = 4;
  Entries jobs = rows;
  std::erase_if(jobs, [](const Entry* row) { return !row->result->step; });
  Section section{"The job's step"};
  if (jobs.size() == 1) section.parts = job_parts(*jobs.front()->result);
  if (jobs.size() <= 1) return section;
  section.parts = {step_table(jobs, labels), Paragraph{kAlgorithmCaveat}};
  if (jobs.size() > kMostUnfolded) section.unfolded = section.parts.size();
  for (const Entry* row : jobs)
    append(section.parts, traffic_and_findings(*row->result, labels.phrase(*row)));
  return section;
}

}  // namespace psbench::results
