// What a host needs, beyond its libraries, to run this psbench as this process would.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "psbench/base/environment.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {

/// The program and its modules, keyed by their relative paths in a remote copy.
inline std::map<std::string, std::filesystem::path> program_files() {
  std::map<std::string, std::filesystem::path> files{{"psbench", "/proc/self/exe"}};
  for (const auto& [name, file] : transport::module_files())
    files["modules/" + file.filename().string()] = file;
  return files;
}

/// The variables that change what this run's transports do.
inline std::map<std::string, std::string> transport_variables() {
  std::map<std::string, std::string> variables;
  for (const auto& [name, traits] : transport::traits_in_use()) {
    if (!traits.variable_prefix.empty())
      variables.merge(variables_with_prefix(traits.variable_prefix));
  }
  std::erase_if(variables, [](const auto& variable) {
    return variable.second.find('\n') != std::string::npos;
  });
  return variables;
}

}  // namespace psbench::bench
