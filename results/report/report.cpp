#include "psbench/results/report/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

namespace psbench::results {
namespace {

// What a case has that the contestant decides, rather than the workload.
std::string contestant_of(const Case& result) {
  std::string name = result.params.transport;
  if (result.params.memory != "host") name += " " + result.params.memory;
  if (!result.params.gpus.empty()) name += " gpus=" + result.params.gpus;
  for (const auto& [key, value] : result.params.options) {
    name += fmt::format(" {}={}", key.substr(key.find('.') + 1), value);
  }
  if (result.soak) name += " (soak)";
  return result.emulated ? name + " (emulated)" : name;
}

// Fewer than three repetitions give no idea of the noise.
bool clearly_below(const Case& one, const Case& other) {
  return std::min(one.repetitions.size(), other.repetitions.size()) >= 3 && one.mb_per_s &&
         other.mb_per_s && one.mb_per_s->ci_high < other.mb_per_s->ci_low;
}

double median_of(const Entry* entry) { return entry->result->mb_per_s.value_or(Estimate{}).median; }

void rank(std::vector<Entry>& entries) {
  const auto rivals = [](const Entry& entry) {
    return entry.result->mb_per_s ? entry.workload : "";
  };
  for (const Group& group : group_by(entries, rivals)) {
    if (group.entries.size() < 2) continue;
    const Entry* best = *std::max_element(
        group.entries.begin(), group.entries.end(),
        [](const Entry* a, const Entry* b) { return median_of(a) < median_of(b); });
    std::string& best_standing = entries[best - entries.data()].standing = "fastest";
    for (const Entry* rival : group.entries) {
      if (rival == best) continue;
      std::string& standing = entries[rival - entries.data()].standing;
      if (clearly_below(*rival->result, *best->result)) {
        standing = fmt::format("{:.2f}x", median_of(rival) / median_of(best));
      } else {
        standing = best_standing = "tie";
      }
    }
  }
}

}  // namespace

Report::Report(const std::vector<Source>& sources) : sources_(sources) {
  std::set<std::string> names;
  bool names_clash = false;
  for (const Source& source : sources) {
    for (const Case& result : source.document.cases)
      names_clash = !names.insert(result.name).second || names_clash;
  }
  std::set<std::string> labels;
  std::set<std::string> known_series;
  for (const Source& source : sources) {
    std::string suffix = names_clash ? fmt::format(" [{}]", source.label) : "";
    if (names_clash && !labels.insert(suffix).second)
      suffix = fmt::format(" [{} #{}]", source.label, &source - sources.data() + 1);
    for (const Case& result : source.document.cases) {
      const Entry& entry =
          entries_.emplace_back(Entry{&result, result.name + suffix, contestant_of(result) + suffix,
                                      describe_workload(result)});
      if (result.mb_per_s && known_series.insert(entry.series).second)
        series_.push_back(entry.series);
    }
  }
  rank(entries_);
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

std::string describe_workload(const Case& result, const std::vector<std::string>& without) {
  const Params& params = result.params;
  std::vector<std::string> parts{params.strategy};
  const auto mention = [&](const std::string& key, const std::string& text) {
    if (std::find(without.begin(), without.end(), key) == without.end()) parts.push_back(text);
  };
  mention("ps", fmt::format("ps={}", params.ps));
  mention("workers", fmt::format("workers={}", params.workers));
  mention("data_mb", fmt::format("{} MB", params.data_mb));
  for (const auto& [key, value] : unusual_settings(params)) {
    // --min-time gives each case its own iters, and leaves them out of its name.
    const bool sized = key == "iters" && result.name.find("/iters=") == std::string::npos;
    if (!sized && key != "memory" && key != "gpus") mention(key, fmt::format("{}={}", key, value));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

const std::vector<Format>& formats() {
  static const std::vector<Format> all{
      {"table", render_table},   {"markdown", render_markdown}, {"csv", render_csv},
      {"html", render_html},     {"svg", render_svg},           {"gbench", render_gbench},
      {"github", render_github}, {"bencher", render_bencher},   {"original", render_reproduction}};
  return all;
}

}  // namespace psbench::results
