#include "psbench/results/regression/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "psbench/results/error.h"
#include "psbench/results/file.h"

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
  // So that run-9 comes before run-10.
  std::sort(files.begin(), files.end(), [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) < 0;
  });

  History history;
  for (const fs::path& file : files) {
    try {
      Context& context = history.runs.emplace_back(read_document(file)).context;
      if (!context.label) context.label = file.stem();
      history.files.push_back(file);
    } catch (const FileError& unreadable) {
      history.warnings.push_back(fmt::format("left out {}", unreadable.what()));
    }
  }
  if (history.runs.empty()) {
    throw FileError(fmt::format("'{}' holds no result file that can be read{}", folder,
                                history.warnings.empty() ? "" : "; " + history.warnings.front()));
  }
  std::stable_sort(
      history.runs.begin(), history.runs.end(),
      [](const Document& a, const Document& b) { return a.context.date < b.context.date; });
  return history;
}

}  // namespace psbench::results
