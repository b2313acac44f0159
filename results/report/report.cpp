#include "psbench/results/report/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// Names what tells a case from its rivals on the same workload.
std::string series_of(const Case& result, const std::string& route = "") {
  std::string name = result.params.transport() + (route.empty() ? "" : " over " + route);
  if (const std::string memory = result.params.text("memory"); memory != "host" && !memory.empty())
    name += " " + memory;
  if (!result.params.text("gpus").empty()) name += " gpus=" + result.params.text("gpus");
  for (const auto& [key, value] : result.params.options) {
    name += fmt::format(" {}={}", key.substr(key.find('.') + 1), value);
  }
  if (result.soak) name += " (soak)";
  return result.emulated ? name + " (emulated)" : name;
}

}  // namespace

Estimate total_rate(const Case& shown) { return shown.mb_per_s.value_or(Estimate{}); }

double busbw_factor(const Case& shown) {
  const double rate = total_rate(shown).median;
  return shown.busbw_mb_per_s > 0 && rate > 0 ? shown.busbw_mb_per_s.value_or(0) / rate : 1;
}

const char* rate_name(const Case& shown) { return shown.busbw_mb_per_s ? "busbw" : "rate"; }

Estimate scaled_by(const Estimate& estimate, double factor) {
  return {factor * estimate.median, factor * estimate.ci_low, factor * estimate.ci_high,
          estimate.confidence};
}

Estimate shown_rate(const Case& shown) { return scaled_by(total_rate(shown), busbw_factor(shown)); }

double median_of(const Entry* entry) { return shown_rate(*entry->result).median; }

std::vector<Group> contests_in(const Entries& entries) {
  std::vector<Group> groups = group_by(entries, [](const Entry& entry) {
    return may_be_ranked(*entry.result) ? entry.workload : "";
  });
  std::erase_if(groups, [](const Group& group) { return group.entries.size() < 2; });
  const auto place = [](const Entry* e) { return std::pair(-total_rate(*e->result).median, e); };
  for (Group& group : groups) std::ranges::sort(group.entries, {}, place);
  return groups;
}

bool has_figures(const Case& shown) {
  return shown.mb_per_s || (shown.latency_us && has_usable_figures(shown));
}

bool may_be_ranked(const Case& shown) {
  return shown.mb_per_s && !shown.open_loop && !has_warning(shown, warning::kBypassed);
}

Outcome outcome_of(const Case& best, const Case& other, FigureOf figure_of) {
  if (std::min(best.repetitions.size(), other.repetitions.size()) < 3)
    return Outcome::TooFewLaunches;
  return figure_of(other).ci_high < figure_of(best).ci_low ? Outcome::Lead : Outcome::Tie;
}

Lines standings_of(const Entries& rivals, FigureOf figure_of) {
  constexpr std::array kSuffixes{"", " (tie)", " (too few launches)"};  // These follow Outcome.
  Lines standings;
  for (const Entry* rival : rivals) {
    const Case& best = *rivals.front()->result;
    const bool is_best = rival == rivals.front();
    const Entry* other = is_best && rivals.size() > 1 ? rivals[1] : rival;
    const Outcome outcome = outcome_of(best, *other->result, figure_of);
    const double ratio = figure_of(*rival->result).median / figure_of(best).median;
    const std::string times =
        ratio >= 0.01 ? fmt::format("{:.2f}x", ratio) : format_figure(ratio) + "x";
    standings.push_back(is_best && outcome != Outcome::TooFewLaunches
                            ? "fastest"
                            : times + kSuffixes.at(static_cast<std::size_t>(outcome)));
  }
  return standings;
}

Report::Report(const std::vector<Source>& sources) : sources_(sources) {
  std::set<std::string> names;
  bool names_clash = false;
  for (const Source& source : sources) {
    for (const Case& result : source.document.cases)
      names_clash = !names.insert(result.name).second || names_clash;
  }
  std::set<std::string> labels;
  for (const Source& source : sources) {
    std::string file = names_clash ? source.label : "";
    if (names_clash && !labels.insert(file).second)
      file += fmt::format(" #{}", &source - sources.data() + 1);
    const std::string suffix = names_clash ? fmt::format(" [{}]", file) : "";
    for (const Case& result : source.document.cases) {
      entries_.push_back({&result, result.name + suffix, series_of(result) + suffix,
                          series_of(result, route_of(result)) + suffix, describe_workload(result),
                          file});
    }
  }
  rank();
}

void Report::rank() {
  std::map<std::string, std::size_t> styles;
  for (Entry& entry : entries_) {
    all_.push_back(&entry);
    if (!has_figures(*entry.result)) continue;
    measured_.push_back(&entry);
    entry.style = styles.emplace(entry.legend, styles.size()).first->second;
    if (!entry.result->mb_per_s) continue;
    rated_.push_back(&entry);
    if (has_warning(*entry.result, warning::kBypassed)) entry.standing = kNotRanked;
  }
  for (const Group& contest : contests_in(rated_)) {
    const Lines standings = standings_of(contest.entries);
    for (std::size_t i = 0; i < standings.size(); ++i)
      entries_[contest.entries[i] - entries_.data()].standing = standings[i];
  }
  // A bar compares rivals. Where a report has only one legend, it compares all cases.
  for (const Group& group :
       group_by(rated_, [&](const Entry& e) { return styles.size() > 1 ? e.workload : "all"; })) {
    double most = 0;
    for (const Entry* each : group.entries)
      most = std::max(most, shown_rate(*each->result).ci_high);
    for (const Entry* each : group.entries) entries_[each - entries_.data()].full_bar = most;
  }
}

std::vector<Group> group_by(const Entries& entries,
                            const std::function<std::string(const Entry&)>& key) {
  std::vector<Group> groups;
  std::unordered_map<std::string, std::size_t> index;
  for (const Entry* entry : entries) {
    const std::string title = key(*entry);
    if (title.empty()) continue;
    const auto [place, is_new] = index.emplace(title, groups.size());
    if (is_new) groups.push_back({title});
    groups[place->second].entries.push_back(entry);
  }
  return groups;
}

std::string describe_workload(const Case& result, const Lines& without) {
  const Params& params = result.params;
  Lines parts;
  const auto mention = [&](const std::string& key, const std::string& text) {
    if (std::ranges::count(without, key) == 0) parts.push_back(text);
  };
  mention("strategy", params.strategy());
  if (params.ps() > 0) mention("ps", fmt::format("ps={}", params.ps()));
  if (params.workers() > 0) mention("workers", fmt::format("workers={}", params.workers()));
  if (params.data_mb() > 0) mention("data_mb", format_size(params.data_mb() * kBytesPerMb));
  for (const auto& [key, value] : named_params_of(result)) {
    if (key != "memory" && key != "gpus") mention(key, fmt::format("{}={}", key, value));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace psbench::results
