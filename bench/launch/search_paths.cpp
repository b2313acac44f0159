#include "psbench/bench/launch/search_paths.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <vector>

namespace psbench::bench {

SearchPaths search_paths() {
  SearchPaths paths;
  for (const char* name : {kLibraryPath, kModulePath}) {
    const char* value = std::getenv(name);
    std::istringstream list(value != nullptr ? value : "");
    std::vector<std::string> folders;
    for (std::string folder; std::getline(list, folder, ':');) {
      if (folder.empty()) continue;
      // The loader expands $ORIGIN itself.
      if (!folder.starts_with('$')) folder = std::filesystem::absolute(folder);
      if (folder.find('\n') == std::string::npos) folders.push_back(folder);
    }
    if (!folders.empty()) paths[name] = fmt::format("{}", fmt::join(folders, ":"));
  }
  return paths;
}

void adopt_search_paths(const SearchPaths& coordinators) {
  for (const char* name : {kLibraryPath, kModulePath}) {
    if (!coordinators.contains(name)) continue;
    std::string value = coordinators.at(name);
    const char* own = std::getenv(name);
    if (own != nullptr && *own != 0 && value != own) value += std::string(":") + own;
    ::setenv(name, value.c_str(), 1);
  }
}

}  // namespace psbench::bench
