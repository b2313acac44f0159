// Which library files the tasks of two runs loaded.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "psbench/results/analysis/comparison.h"

namespace psbench::results {
namespace {

// Calls visit(host, before, after) for each task that recorded its libraries in both runs.
template <class Visit>
void for_each_task_pair(const Document& baseline, const Document& candidate, Visit visit) {
  const auto old_cases = index_cases(baseline);
  for (const Case& next : candidate.cases) {
    const auto base = old_cases.find(next.name);
    if (base == old_cases.end()) continue;
    for (std::size_t i = 0; i < std::min(base->second->tasks.size(), next.tasks.size()); ++i) {
      const std::optional<Facts>& before = base->second->tasks[i].libraries;
      const std::optional<Facts>& after = next.tasks[i].libraries;
      if (before && after) visit(next.tasks[i].host, *before, *after);
    }
  }
}

// A new build of one package replaces many files at once, all from the same folder.
struct ReplacedLibraries {
  std::set<std::string> hosts;
  std::map<std::string, std::pair<std::string, std::string>> files_by_name;
};

}  // namespace

std::vector<std::string> library_differences(const Document& baseline, const Document& candidate) {
  using std::filesystem::path;
  std::map<std::pair<path, path>, ReplacedLibraries> by_folders;
  for_each_task_pair(baseline, candidate, [&](const std::string& host, Facts before, Facts after) {
    for (const auto& [name, file] : after) before.try_emplace(name);
    for (const auto& [name, file] : before) {
      if (after[name] == file) continue;
      auto& replaced = by_folders[{path(file).parent_path(), path(after[name]).parent_path()}];
      replaced.hosts.insert(host);
      replaced.files_by_name.try_emplace(name, file, after[name]);
    }
  });
  std::vector<std::string> sentences;
  for (const auto& [folders, replaced] : by_folders) {
    const auto& [name, files] = *replaced.files_by_name.begin();
    const std::size_t more = replaced.files_by_name.size() - 1;
    sentences.push_back(
        fmt::format("the library {} differs on {}: '{}' became '{}'{}", name,
                    fmt::join(replaced.hosts, ", "), files.first, files.second,
                    more > 0 ? fmt::format(", and likewise {} more from there", more) : ""));
  }
  return sentences;
}

std::vector<std::string> hosts_with_same_libraries(const Document& baseline,
                                                   const Document& candidate) {
  std::map<std::string, bool> differs_on;
  for_each_task_pair(baseline, candidate,
                     [&](const std::string& host, const Facts& before, const Facts& after) {
                       differs_on[host] = differs_on[host] || before != after;
                     });
  std::vector<std::string> hosts;
  for (const auto& [host, differs] : differs_on) {
    if (!differs) hosts.push_back(host);
  }
  return hosts;
}

}  // namespace psbench::results
