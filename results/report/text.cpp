#include "psbench/results/report/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "psbench/base/text.h"
#include "psbench/results/analysis/warnings.h"
#include "psbench/results/format/released.h"
#include "psbench/results/report/findings.h"

namespace psbench::results {
namespace {

// A library names each of its paths as "method/device". Only an RDMA device has a ":port".
std::string path_in_words(const std::string& path) {
  const std::size_t slash = path.find('/');
  if (slash == std::string::npos) return path;
  const std::string device = path.substr(slash + 1);
  if (device.starts_with("memory")) return "shared memory";
  return (device.find(':') != std::string::npos ? "RDMA" : path.substr(0, slash)) + " on " + device;
}

std::string labelled_rate(double mb_per_s, bool is_busbw) {
  return (is_busbw ? "busbw " : "") + format_rate(mb_per_s);
}

}  // namespace

std::string marks_of(const std::vector<Warning>& warnings) {
  Lines marks;
  for (const std::string& kind : kinds_of(warnings)) {
    if (kind == warning::kPartlyDisturbed || kind == warning::kRetransmissions ||
        kind == warning::kLinkErrors)
      continue;
    marks.push_back(kind == warning::kBypassed
                        ? "NIC BYPASSED"
                        : boost::to_upper_copy(boost::replace_all_copy(kind, "_", " ")));
  }
  return fmt::format("{}", fmt::join(marks, ", "));
}

std::string with_marks(const std::string& text, const std::vector<Warning>& warnings,
                       const std::string& separator) {
  const std::string marks = marks_of(warnings);
  return marks.empty() || text.empty() ? text + marks : text + separator + marks;
}

std::string sentences_of(const std::vector<Warning>& warnings) {
  Lines sentences;
  for (const Warning& each : warnings) sentences.push_back(each.sentence);
  return fmt::format("{}", fmt::join(sentences, " "));
}

Lines kinds_of(const std::vector<Warning>& warnings) {
  Lines kinds;
  for (const Warning& each : warnings) {
    if (std::ranges::find(kinds, each.kind) == kinds.end()) kinds.push_back(each.kind);
  }
  return kinds;
}

std::string headed(const std::string& subject, const std::string& text) {
  return subject + (subject.empty() || text.empty() ? "" : ": ") + text;
}

void Remarks::add(const std::string& subject, const std::string& text, const std::string& kind,
                  const std::string& series) {
  if (text.empty()) return;
  const auto [place, is_new] = index_.emplace(kind.empty() ? text : kind, remarks_.size());
  Remark& remark =
      is_new ? remarks_.emplace_back(Remark{subject, text, series}) : remarks_[place->second];
  ++remark.count;
  remark.same_text = remark.same_text && text == remark.text;
  if (!remark.same_text || series != remark.series) remark.series.clear();
}

void Remarks::add(const std::string& subject, const std::vector<Warning>& warnings) {
  for (const std::string& kind : kinds_of(warnings)) {
    std::vector<Warning> alike = warnings;
    std::erase_if(alike, [&](const Warning& each) { return each.kind != kind; });
    add(subject, sentences_of(alike), kind);
  }
}

Lines Remarks::lines(std::size_t subjects) const {
  Lines lines;
  for (auto [subject, text, series, count, same_text] : remarks_) {
    if (count > 1 && !subject.empty()) subject += fmt::format(" (and {} more alike)", count - 1);
    if (count > 1 && !series.empty()) subject = fmt::format("{} ({} cases)", series, count);
    lines.push_back(headed(same_text && count == subjects ? "" : subject, text));
  }
  return lines;
}

// Reports show the route so that a library's fallback to TCP or shared memory is never taken for
// RDMA.
std::string route_of(const Case& shown) {
  std::set<std::string> paths;
  for (const TaskRecord& task : shown.tasks) {
    for (const std::string& of_link :
         split_trimmed(fact_of(task, fact_keys_of(shown).route), '|')) {
      for (const std::string& path : split_trimmed(of_link, ',')) paths.insert(path_in_words(path));
    }
  }
  paths.erase("");
  return fmt::format("{}", fmt::join(paths, " and "));
}

std::string verified_text(const Case& shown) {
  if (shown.status != status::kOk) return shown.status;
  if (shown.source) return shown.verified ? "verified by its tool" : "not verified";
  if (!shown.verified) return "NOT verified";
  return shown.verification == verification::kAll ? "verified" : "verified (last round only)";
}

std::string outcome_text(const Case& shown) {
  const std::string reason = shown.status == status::kOk ? "" : ": " + shown.reason.value_or("");
  const std::string route = route_of(shown);
  return with_marks(verified_text(shown) + reason, shown.warnings, ", ") +
         (route.empty() ? "" : ", over " + route);
}

Lines warning_lines(const Entries& entries) {
  Remarks summary;
  for (const Entry* entry : entries)
    summary.add(with_readable_sizes(entry->name), entry->result->warnings);
  return summary.lines();
}

std::string limit_text(const Case& shown) {
  // The ceiling is worded anew. Release 0.2.0 gave it even if the case beat it, and no release up
  // to 0.3.0 gave a collective's as busbw.
  const Limit limit = shown.limit.value_or(Limit{});
  if (!limit.share) return limit.sentence;
  return limit.sentence.substr(0, limit.sentence.rfind(" It reaches ")) +
         ceiling_sentence(limit, shown);
}

std::string rate_text(const Case& shown) {
  return labelled_rate(shown_rate(shown).median, shown.busbw_mb_per_s.has_value());
}

std::string rate_text(const Repetition& launch) {
  return labelled_rate(launch.busbw_mb_per_s.value_or(launch.mb_per_s),
                       launch.busbw_mb_per_s.has_value());
}

std::string rate_text(const SoakInterval& interval) {
  return labelled_rate(interval.busbw_mb_per_s.value_or(interval.mb_per_s),
                       interval.busbw_mb_per_s.has_value());
}

Parts how_to_reproduce(const Context& context) {
  if (context.command.empty()) return {};
  return {Paragraph{"To reproduce it:"},
          Paragraph{shell_command(context.command), Paragraph::Style::Command}};
}

bool has_small_messages(const Case& shown) {
  constexpr double kLargestSmall = 64 << 10;
  return shown.mb_per_s && shown.messages_per_s && !shown.source &&
         std::min(static_cast<double>(shown.chunk_bytes),
                  shown.mb_per_s->median * kBytesPerMb / *shown.messages_per_s) <= kLargestSmall;
}

std::string steps_text(const Case& shown) {
  const bool like_training =
      !shown.params.text("model").empty() || shown.params.is_on("sync") || shown.step;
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

std::string format_interval(const Estimate& estimate) {
  return format_figure(estimate.ci_low) + "-" + format_figure(estimate.ci_high);
}

std::string outage_text(const Outage& outage) {
  return printable(fmt::format(
      "{} lost at {:.1f} s ({}); running again after {:.2f} s; {:.2f} s went unverified",
      outage.task, outage.at_seconds, outage.reason, outage.recovery_seconds, outage.seconds));
}

Lines soak_summary(const Case& shown) {
  if (!shown.soak) return {};
  const Soak& soak = *shown.soak;
  Lines lines;
  double whole = 0;
  double timed = 0;
  for (const SoakInterval& interval : soak.intervals) {
    whole += interval.seconds;
    timed += interval.timed_seconds;
  }
  if (const auto& worst = soak.worst) {
    lines.push_back(fmt::format(
        "{} intervals in {:.1f} s, {} of it timed; the worst had {}, from {:.1f} s to {:.1f} s.",
        soak.intervals.size(), whole, format_percent(timed / whole), rate_text(*worst),
        worst->start_seconds, worst->start_seconds + worst->seconds));
  }
  if (soak.outages.empty()) return lines;
  double lost = 0;
  for (const Outage& outage : soak.outages) lost += outage.seconds;
  const auto slowest = std::ranges::max_element(soak.outages, {}, &Outage::recovery_seconds);
  lines.push_back(fmt::format("{} outage{}, {:.1f} s in all; the slowest recovery: {}.",
                              soak.outages.size(), soak.outages.size() == 1 ? "" : "s", lost,
                              outage_text(*slowest)));
  return lines;
}

}  // namespace psbench::results
