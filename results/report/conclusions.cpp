#include "psbench/results/report/conclusions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "psbench/results/report/figures.h"
#include "psbench/results/report/findings.h"
#include "psbench/results/report/marks.h"

namespace psbench::results {
namespace {

constexpr std::size_t kFewestSizes = 4;
constexpr std::size_t kMostConclusions = 8;

std::string size_of(const Entry* entry) {
  return format_size(entry->result->params.data_mb * kBytesPerMb);
}

std::string headed(const std::string& subject, const std::string& sentence) {
  return subject.empty() ? sentence : subject + ": " + sentence;
}

std::string reasons(const Entry& first, const Entry& second) {
  const auto limit = [](const Entry& entry) {
    return cause_in_words(entry.result->limit.value_or(Limit{}).cause);
  };
  if (limit(first).empty() && limit(second).empty()) return "";
  if (limit(first) == limit(second)) return fmt::format(" Both are limited by {}.", limit(first));
  if (!limit(first).empty() && !limit(second).empty()) {
    return fmt::format(" It is limited by {}, and {} by {}.", limit(first), second.series,
                       limit(second));
  }
  const Entry& known = limit(first).empty() ? second : first;
  return fmt::format(" What limits {} is {}.", known.series, limit(known));
}

constexpr const char* kMoreLaunches = "use --repetitions 3 or more";

std::string marked_series(const Entry& entry) {
  const std::string marks = marks_of(entry.result->warnings);
  return marks.empty() ? entry.series : fmt::format("{} ({})", entry.series, marks);
}

std::string winner_line(const Group& contest) {
  const Entry& first = *contest.entries[0];
  const Entry& second = *contest.entries[1];
  const char* form = "{0} is fastest, at {1:.2f}x {2}.{3}";
  if (!enough_launches_to_rank(*first.result, *second.result)) {
    form = "{0} ran at {1:.2f}x {2}, but there are too few launches to rank them; {4}.{3}";
  } else if (!clearly_below(*second.result, *first.result)) {
    form = "{0} ties with {2}: its {1:.2f}x is within the noise.{3}";
  }
  return fmt::format(fmt::runtime(form), marked_series(first),
                     median_of(&first) / median_of(&second), marked_series(second),
                     reasons(first, second), kMoreLaunches);
}

}  // namespace

std::vector<Group> size_curves(const Report& report) {
  std::vector<Group> curves = group_by(report.entries(), [](const Entry& entry) {
    return entry.result->mb_per_s ? entry.series + describe_workload(*entry.result, {"data_mb"})
                                  : "";
  });
  std::erase_if(curves, [](const Group& curve) { return curve.entries.size() < kFewestSizes; });
  for (Group& curve : curves) {
    std::sort(curve.entries.begin(), curve.entries.end(), [](const Entry* a, const Entry* b) {
      return a->result->params.data_mb < b->result->params.data_mb;
    });
  }
  return curves;
}

std::vector<std::string> half_peak_lines(const Report& report, const RowLabels& labels) {
  std::vector<std::string> lines;
  for (const Group& curve : size_curves(report)) {
    const std::vector<const Entry*>& points = curve.entries;
    const Entry* peak = *std::max_element(
        points.begin(), points.end(), [](auto* a, auto* b) { return median_of(a) < median_of(b); });
    const Entry* half = *std::find_if(points.begin(), points.end(), [&](const Entry* point) {
      return 2 * median_of(point) >= median_of(peak);
    });
    lines.push_back(
        headed(labels.phrase(*peak, {RowLabels::kSize}),
               fmt::format("The peak is {} MB/s, at {}. Half of the peak is {} reached at {}.",
                           format_figure(median_of(peak)), size_of(peak),
                           half == points.front() ? "already" : "first", size_of(half))));
  }
  return lines;
}

std::vector<std::string> winner_lines(const Report& report, const RowLabels& labels) {
  const std::vector<Group> contests = contests_in(report.entries());
  std::vector<std::string> lines;
  if (contests.size() <= kMostConclusions) {
    for (const Group& contest : contests)
      lines.push_back(headed(labels.workload_phrase(*contest.entries[0]), winner_line(contest)));
    return lines;
  }
  std::map<std::string, std::size_t> wins;
  std::size_t ties = 0;
  std::size_t unranked = 0;
  for (const Group& contest : contests) {
    const Entry& first = *contest.entries[0];
    const Case& second = *contest.entries[1]->result;
    if (!enough_launches_to_rank(*first.result, second)) {
      ++unranked;
    } else {
      ++(clearly_below(second, *first.result) ? wins[first.series] : ties);
    }
  }
  for (const auto& [series, count] : wins)
    lines.push_back(
        fmt::format("{} is fastest in {} of {} workloads.", series, count, contests.size()));
  if (ties > 0)
    lines.push_back(fmt::format("The best two tie in {} of {} workloads.", ties, contests.size()));
  if (unranked > 0) {
    lines.push_back(fmt::format("{} of {} workloads have too few launches to rank; {}.", unranked,
                                contests.size(), kMoreLaunches));
  }
  return lines;
}

}  // namespace psbench::results
