// The variables that decide which libraries and transport modules a task loads.
#pragma once

#include <map>
#include <string>

namespace psbench::bench {

constexpr const char* kLibraryPath = "LD_LIBRARY_PATH";
constexpr const char* kModulePath = "PSBENCH_MODULE_PATH";

using SearchPaths = std::map<std::string, std::string>;

/// Returns the search paths set here, made absolute because an agent starts in another folder.
SearchPaths search_paths();

/// Puts the coordinator's folders before this process's own, for the tasks that it will start.
/// Other variables are ignored.
void adopt_search_paths(const SearchPaths& coordinators);

}  // namespace psbench::bench
