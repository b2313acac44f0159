#include "psbench/results/report/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "psbench/results/analysis/warnings.h"
#include "psbench/results/report/text.h"

namespace psbench::results {
namespace {

// Names what tells a case from its rivals on the same workload.
std::string series_of(const Case& result, const std::string& route = "") {
  std::string name = result.params.transport + (route.empty() ? "" : " over " + route);
  if (result.params.memory != "host") name += " " + result.params.memory;
  if (!result.params.gpus.empty()) name += " gpus=" + result.params.gpus;
  for (const auto& [key, value] : result.params.options) {
    name += fmt::format(" {}={}", key.substr(key.find('.') + 1), value);
  }
  if (result.soak) name += " (soak)";
  return result.emulated ? name + " (emulated)" : name;
}

void rank(std::vector<Entry>& entries) {
  for (const Group& contest : contests_in(entries)) {
    const Lines standings = standings_of(contest.entries, shown_rate);
    for (std::size_t i = 0; i < standings.size(); ++i)
      entries[contest.entries[i] - entries.data()].standing = standings[i];
  }
  for (Entry& entry : entries) {
    if (entry.result->mb_per_s && !may_be_ranked(*entry.result)) entry.standing = kNotRanked;
  }
}

// A bar compares rivals. Where a report has only one legend, it compares all cases.
void choose_styles_and_bars(std::vector<Entry>& entries) {
  std::map<std::string, std::size_t> styles;
  for (Entry& entry : entries) {
    if (entry.result->mb_per_s)
      entry.style = styles.emplace(entry.legend, styles.size()).first->second;
  }
  for (const Group& group :
       group_by(entries, [&](const Entry& e) { return styles.size() > 1 ? e.workload : "all"; })) {
    double most = 0;
    for (const Entry* entry : group.entries)
      most = std::max(most, shown_rate(*entry->result).ci_high);
    for (const Entry* entry : group.entries) entries[entry - entries.data()].full_bar = most;
  }
}

}  // namespace

double busbw_factor(const Case& shown) {
  const double rate = shown.mb_per_s.value_or(Estimate{}).median;
  return shown.busbw_mb_per_s > 0 && rate > 0 ? shown.busbw_mb_per_s.value_or(0) / rate : 1;
}

const char* rate_name(const Case& shown) { return shown.busbw_mb_per_s ? "busbw" : "rate"; }

Estimate scaled_by(const Estimate& estimate, double factor) {
  return {factor * estimate.median, factor * estimate.ci_low, factor * estimate.ci_high,
          estimate.confidence};
}

Estimate shown_rate(const Case& shown) {
  return scaled_by(shown.mb_per_s.value_or(Estimate{}), busbw_factor(shown));
}

double median_of(const Entry* entry) { return shown_rate(*entry->result).median; }

std::vector<Group> contests_in(const std::vector<Entry>& entries) {
  std::vector<Group> groups = group_by(entries, [](const Entry& entry) {
    return may_be_ranked(*entry.result) ? entry.workload : "";
  });
  std::erase_if(groups, [](const Group& group) { return group.entries.size() < 2; });
  for (Group& group : groups) {
    std::sort(group.entries.begin(), group.entries.end(), [](const Entry* a, const Entry* b) {
      return std::pair(-median_of(a), a) < std::pair(-median_of(b), b);
    });
  }
  return groups;
}

bool may_be_ranked(const Case& shown) {
  return shown.mb_per_s && !has_warning(shown, warning::kBypassed);
}

bool enough_launches_to_rank(const Case& one, const Case& other) {
  return std::min(one.repetitions.size(), other.repetitions.size()) >= 3;
}

bool clearly_below(const Case& one, const Case& other) {
  return enough_launches_to_rank(one, other) && shown_rate(one).ci_high < shown_rate(other).ci_low;
}

Lines standings_of(const Entries& rivals, const std::function<Estimate(const Case&)>& figure_of) {
  Lines standings;
  for (const Entry* rival : rivals) {
    const Case& best = *rivals.front()->result;
    const Estimate own = figure_of(*rival->result);
    const double ratio = own.median / figure_of(best).median;
    std::string standing =
        ratio >= 0.01 ? fmt::format("{:.2f}x", ratio) : format_figure(ratio) + "x";
    const bool is_best = rival == rivals.front();
    const Entry* opponent = is_best && rivals.size() > 1 ? rivals[1] : rivals.front();
    if (!enough_launches_to_rank(*rival->result, *opponent->result)) {
      standing += " (too few launches)";
    } else if (is_best) {
      standing = "fastest";
    } else if (own.ci_high >= figure_of(best).ci_low) {
      standing += " (tie)";
    }
    standings.push_back(standing);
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
  rank(entries_);
  choose_styles_and_bars(entries_);
}

Entries Report::all() const {
  Entries pointers;
  for (const Entry& entry : entries_) pointers.push_back(&entry);
  return pointers;
}

std::vector<Group> group_by(const std::vector<Entry>& entries,
                            const std::function<std::string(const Entry&)>& key) {
  std::vector<Group> groups;
  std::unordered_map<std::string, std::size_t> index;
  for (const Entry& entry : entries) {
    const std::string title = key(entry);
    if (title.empty()) continue;
    const auto [place, is_new] = index.emplace(title, groups.size());
    if (is_new) groups.push_back({title});
    groups[place->second].entries.push_back(&entry);
  }
  return groups;
}

std::string describe_workload(const Case& result, const Lines& without) {
  const Params& params = result.params;
  Lines parts;
  const auto mention = [&](const std::string& key, const std::string& text) {
    if (std::find(without.begin(), without.end(), key) == without.end()) parts.push_back(text);
  };
  mention("strategy", params.strategy);
  if (params.ps > 0) mention("ps", fmt::format("ps={}", params.ps));
  mention("workers", fmt::format("workers={}", params.workers));
  mention("data_mb", format_size(params.data_mb * kBytesPerMb));
  for (const auto& [key, value] : unusual_settings(result)) {
    if (key != "memory" && key != "gpus") mention(key, fmt::format("{}={}", key, value));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace psbench::results
