#include "psbench/results/report/text.h"

#include <fmt/format.h>

#include "psbench/results/analysis/slow_links.h"
#include "psbench/results/format/released.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/marks.h"

namespace psbench::results {

std::string route_of(const Case& shown) {
  // So that a library's fallback to TCP or shared memory is never taken for RDMA.
  const std::string route =
      shown.tasks.empty() ? "" : fact_of(shown.tasks.back(), fact_keys_of(shown).route);
  return route.empty() ? "" : ", over " + route;
}

std::string verified_text(const Case& shown) {
  if (shown.status != status::kOk) return shown.status;
  if (!shown.verified) return "NOT verified";
  return shown.verification == verification::kAll ? "verified" : "verified (last round only)";
}

std::string outcome_text(const Case& shown) {
  const std::string reason = shown.status == status::kOk ? "" : ": " + shown.reason.value_or("");
  return with_marks(verified_text(shown) + reason, shown.warnings, ", ") + route_of(shown);
}

std::vector<std::string> warning_lines(const std::vector<const Entry*>& entries) {
  WarningSummary summary;
  for (const Entry* entry : entries) summary.add(entry->name, entry->result->warnings);
  return summary.lines();
}

std::vector<std::string> remarks_on(const Case& shown) {
  std::vector<std::string> remarks;
  for (const Warning& each : shown.warnings) remarks.push_back(each.sentence);
  remarks.insert(remarks.end(), shown.notes.begin(), shown.notes.end());
  if (shown.blocks) remarks.push_back(blocks_text(shown));
  for (const SlowPart& part : shown.slow) remarks.push_back(slow_sentence(part));
  for (const std::string& line : soak_summary(shown.soak.value_or(Soak{}))) remarks.push_back(line);
  if (shown.status == status::kPlanned && spans_hosts(shown)) remarks.push_back(layout_text(shown));
  return remarks;
}

std::string limit_text(const Limit& limit) {
  // Release 0.2.0 ended the sentence with a ceiling even if the case beat it.
  return limit.share > 1 ? limit.sentence.substr(0, limit.sentence.rfind(" It reaches "))
                         : limit.sentence;
}

bool has_small_messages(const Case& shown) {
  constexpr double kLargestSmall = 64 << 10;
  return shown.mb_per_s && shown.messages_per_s &&
         std::min(static_cast<double>(shown.chunk_bytes),
                  shown.mb_per_s->median * kBytesPerMb / *shown.messages_per_s) <= kLargestSmall;
}

std::string steps_text(const Case& shown) {
  const bool like_training = !shown.params.model.empty() || shown.params.sync;
  return like_training && shown.steps_per_s ? format_figure(*shown.steps_per_s) : "";
}

std::string imbalance_text(const Case& shown) {
  return shown.model && has_servers(shown) ? fmt::format("{:.1f}%", 100 * shown.model->imbalance)
                                           : "";
}

std::string blocks_text(const Case& shown) {
  if (!shown.blocks) return "";
  return fmt::format("each operation moves {} of {} blocks{}", shown.blocks->touched,
                     shown.blocks->count, shown.blocks->method ? ", " + *shown.blocks->method : "");
}

std::string figure_if_any(const std::optional<double>& figure) {
  return figure ? format_figure(*figure) : "";
}

std::string format_interval(const Estimate& estimate) {
  return format_figure(estimate.ci_low) + "-" + format_figure(estimate.ci_high);
}

}  // namespace psbench::results
