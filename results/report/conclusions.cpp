// These sentences sum up a report.
#include <fmt/format.h>

#include <algorithm>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/load_text.h"
#include "psbench/results/report/sections.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

constexpr std::size_t kFewestSizes = 4;
// Beyond either of these, the conclusion counts the wins instead of listing them.
constexpr std::size_t kMostWorkloads = 8;
constexpr std::size_t kMostStreaks = 16;

const char* how_to_get_launches(const Entries& entries) {
  const bool imported =
      std::ranges::any_of(entries, [](const Entry* e) { return e->result->source.has_value(); });
  return imported ? "each needs 3 or more" : "use --repetitions 3 or more";
}

double megabytes_of(const Entry* entry) { return entry->result->params.data_mb(); }
std::string size_of(const Entry* entry) {
  return megabytes_of(entry) > 0 ? format_size(megabytes_of(entry) * kBytesPerMb) : "";
}

std::string range_of(const std::string& first, const std::string& last) {
  return first == last ? first : first + " to " + last;
}

const Entry* highest(const Entries& entries) { return std::ranges::max(entries, {}, median_of); }

// Joins the different texts of the entries, in the order of first appearance.
std::string distinct(const Entries& entries,
                     const std::function<std::string(const Entry&)>& text_of,
                     const std::string& separator) {
  std::string text;
  for (const Group& group : group_by(entries, text_of))
    text += (text.empty() ? "" : separator) + group.title;
  return text;
}

std::string marked_legends(const Entries& entries) {
  std::vector<Warning> warnings;
  for (const Entry* entry : entries) add_new_kinds(warnings, entry->result->warnings);
  const std::string marks = marks_of(warnings);
  return distinct(entries, &Entry::legend, " or ") + (marks.empty() ? "" : " (" + marks + ")");
}

std::string causes_of(const Entries& entries) {
  const auto cause = [](const Entry& e) {
    return e.result->limit ? cause_in_words(e.result->limit->cause) : "";
  };
  return distinct(entries, cause, ", then by ");
}

std::string its_limit(const Entries& entries) {
  return causes_of(entries).empty() ? "" : fmt::format(" It is limited by {}.", causes_of(entries));
}

// A streak is a range of sizes over which one series leads a workload, or ties for the lead.
struct Streak {
  Outcome outcome;
  Entries firsts;
  Entries seconds;
  std::size_t ties = 0;

  [[nodiscard]] std::string reasons() const {
    const std::string own = causes_of(firsts);
    const std::string other = causes_of(seconds);
    if (other.empty() || group_by(seconds, &Entry::legend).size() > 1) return its_limit(firsts);
    if (own.empty()) return fmt::format(" What limits {} is {}.", seconds.front()->series, other);
    if (own == other) return fmt::format(" Both are limited by {}.", own);
    return fmt::format(" It is limited by {}; {} by {}.", own, seconds.front()->series, other);
  }

  [[nodiscard]] std::string sentence() const {
    std::vector<double> ratios;
    for (std::size_t i = 0; i < firsts.size(); ++i)
      ratios.push_back(total_rate(*firsts[i]->result).median /
                       total_rate(*seconds[i]->result).median);
    const auto [least, most] = std::ranges::minmax(ratios);
    const char* form = "{0} is fastest, at {1} {2}, and reaches {3}.";
    if (ties > 0)
      form =
          "{0} is fastest, at {1} {2}, and reaches {3}. At {5} of these {6} sizes they tie within "
          "the noise.";
    if (outcome == Outcome::Tie) form = "{0} ties with {2}: its {1} is within the noise.";
    if (outcome == Outcome::TooFewLaunches)
      form = "{0} ran at {1} {2}, but there are too few launches to rank them; {4}.";
    return fmt::format(fmt::runtime(form), marked_legends(firsts),
                       range_of(fmt::format("{:.2f}x", least), fmt::format("{:.2f}x", most)),
                       marked_legends(seconds), rate_text(*highest(firsts)->result),
                       how_to_get_launches({firsts.front(), seconds.front()}), ties,
                       firsts.size()) +
           reasons();
  }
};

// Appends the streaks of one workload, whose entries differ in their size and their series.
void add_streaks(Entries workload, std::vector<Streak>& all) {
  std::ranges::sort(workload, {}, [](const Entry* e) { return std::pair(megabytes_of(e), e); });
  std::vector<Streak> streaks;
  for (const Group& contest : contests_in(workload)) {
    const Entry* first = contest.entries[0];
    const Entry* second = contest.entries[1];
    const Outcome outcome = outcome_of(*first->result, *second->result);
    const bool joins = !streaks.empty() && (streaks.back().outcome == Outcome::TooFewLaunches) ==
                                               (outcome == Outcome::TooFewLaunches);
    const std::string leader = joins ? streaks.back().firsts.front()->legend : "";
    // Noise decides the order within a tie, so a swap does not end a streak of ties.
    if (outcome == Outcome::Tie && second->legend == leader && streaks.back().outcome == outcome)
      std::swap(first, second);
    if (!joins || first->legend != leader) streaks.push_back({outcome});
    if (outcome == Outcome::Lead) streaks.back().outcome = outcome;
    streaks.back().ties += outcome == Outcome::Tie ? 1 : 0;
    streaks.back().firsts.push_back(first);
    streaks.back().seconds.push_back(second);
  }
  append(all, streaks);
}

Lines counted_wins(const std::vector<Streak>& streaks) {
  Entries rivals;
  for (const Streak& streak : streaks) {
    append(rivals, streak.firsts);
    append(rivals, streak.seconds);
  }
  const std::size_t contests = rivals.size() / 2;
  std::map<std::pair<Outcome, std::string>, std::size_t> counts;
  for (const auto& [outcome, firsts, seconds, ties] : streaks) {
    counts[{outcome, outcome == Outcome::Lead ? firsts.front()->legend : ""}] +=
        firsts.size() - ties;
    if (ties > 0) counts[{Outcome::Tie, ""}] += ties;
  }
  Lines lines;
  for (const auto& [kind, count] : counts) {
    const char* form = "{0} is fastest in {1} of {2} workloads.";
    if (kind.first == Outcome::Tie) form = "The best two tie in {1} of {2} workloads.";
    if (kind.first == Outcome::TooFewLaunches)
      form = "{1} of {2} workloads have too few launches to rank; {3}.";
    lines.push_back(
        fmt::format(fmt::runtime(form), kind.second, count, contests, how_to_get_launches(rivals)));
  }
  return lines;
}

Lines winner_lines(const Report& report, const RowLabels& labels) {
  std::vector<Streak> streaks;
  const auto workloads = group_by(
      report.rated(), [](const Entry& e) { return describe_workload(*e.result, {"data_mb"}); });
  for (const Group& workload : workloads) add_streaks(workload.entries, streaks);
  if (workloads.size() > kMostWorkloads || streaks.size() > kMostStreaks)
    return counted_wins(streaks);
  Lines lines;
  for (const Streak& streak : streaks) {
    const std::string sizes =
        range_of(size_of(streak.firsts.front()), size_of(streak.firsts.back()));
    lines.push_back(headed(labels.workload_phrase(*streak.firsts[0], sizes), streak.sentence()));
  }
  return lines;
}

// Without rivals there is no winner, so the conclusion names the highest rate.
Lines highest_rate_line(const Report& report, const RowLabels& labels) {
  Entries rated = report.rated();
  std::erase_if(rated, [](const Entry* entry) { return !may_be_ranked(*entry->result); });
  if (rated.empty()) return {};
  const Entry* best = highest(rated);
  const std::string among =
      rated.size() > 1 ? fmt::format(", the highest median of the {} cases", rated.size()) : "";
  return {headed(labels.workload_phrase(*best, size_of(best)),
                 fmt::format("{} reaches {}{}.{}", marked_legends({best}), rate_text(*best->result),
                             among, its_limit({best})))};
}

Lines lowest_latency_line(const Report& report, const RowLabels& labels) {
  if (report.measured().empty() || !report.rated().empty()) return {};
  const auto latency_of = [](const Entry* entry) { return typical_us(entry->result->latency_us); };
  const Entry* best = std::ranges::min(report.measured(), {}, latency_of);
  const std::size_t cases = report.measured().size();
  return {headed(
      labels.workload_phrase(*best, size_of(best)),
      fmt::format("{} takes {}{}.", marked_legends({best}), format_duration_us(latency_of(best)),
                  cases > 1 ? fmt::format(", the least of the {} cases", cases) : ""))};
}

}  // namespace

std::vector<Group> size_curves(const Report& report) {
  std::vector<Group> curves = group_by(report.rated(), [](const Entry& e) {
    return e.result->open_loop ? "" : e.series + describe_workload(*e.result, {"data_mb"});
  });
  std::erase_if(curves, [](const Group& curve) { return curve.entries.size() < kFewestSizes; });
  for (Group& curve : curves) std::ranges::sort(curve.entries, {}, megabytes_of);
  return curves;
}

Lines conclusion_lines(const Report& report, const RowLabels& labels) {
  Lines lines = winner_lines(report, labels);
  if (lines.empty()) lines = highest_rate_line(report, labels);
  append(lines, lowest_latency_line(report, labels));
  append(lines, load_conclusions(report, labels));
  for (const auto& [title, points] : size_curves(report)) {
    const Entry* peak = highest(points);
    const Entry* half = *std::ranges::find_if(
        points, [&](const Entry* point) { return 2 * median_of(point) >= median_of(peak); });
    lines.push_back(headed(
        labels.phrase(*peak, {RowLabels::kSize}),
        fmt::format("The peak{} is {}, at {}. Half of the peak is {} reached at {}.",
                    peak->result->busbw_mb_per_s ? " busbw" : "", format_byte_rate(median_of(peak)),
                    size_of(peak), half == points.front() ? "already" : "first", size_of(half))));
  }
  for (const Entry* entry : report.all()) {
    for (const std::string& line : soak_summary(*entry->result))
      lines.push_back(headed(labels.phrase(*entry), line));
  }
  return lines;
}

}  // namespace psbench::results
