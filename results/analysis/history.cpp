#include "psbench/results/analysis/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "psbench/base/errors.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::results {

History read_history(const std::string& folder, const std::string& except) {
  namespace fs = std::filesystem;
  std::error_code error;
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder, error)) {
    std::error_code absent;
    if (file.extension() == ".json" && !fs::equivalent(file, except, absent)) files.push_back(file);
  }
  if (error)
    throw FileError(fmt::format("cannot read the folder '{}': {}", folder, error.message()));
  // Sort by version, so that run-9 comes before run-10.
  std::sort(files.begin(), files.end(), [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  });

  History history;
  std::multimap<std::string, Document> by_date;  // Keeps equal dates in their order.
  for (const fs::path& file : files) {
    try {
      Document run = read_document(file);
      if (!run.context.label) run.context.label = file.stem();
      const std::string date = run.context.date;
      by_date.emplace(date, std::move(run));
      history.files.push_back(file);
    } catch (const FileError& unreadable) {
      history.warnings.push_back(fmt::format("left out {}", unreadable.what()));
    }
  }
  for (auto& [date, run] : by_date) history.runs.push_back(std::move(run));
  if (history.runs.empty()) {
    throw FileError(fmt::format("'{}' holds no result file that can be read{}", folder,
                                history.warnings.empty() ? "" : "; " + history.warnings.front()));
  }

  return history;
}

}  // namespace psbench::results
