// What a host needs, beyond its libraries, to run this psbench as this process would.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <map>
#include <string>

#include "psbench/transport/registry.h"

namespace psbench::bench {

/// The program and its modules, by their paths in a copy of them.
inline std::map<std::string, std::filesystem::path> program_files() {
  std::map<std::string, std::filesystem::path> files{{"psbench", "/proc/self/exe"}};
  for (const auto& [name, file] : transport::module_files())
    files["modules/" + file.filename().string()] = file;
  return files;
}

/// The variables that change what a transport does.
inline std::map<std::string, std::string> transport_variables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string assignment = *entry;
    const std::size_t equals = assignment.find('=');
    if (assignment.starts_with("UCX_") && assignment.find('\n') == std::string::npos)
      variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

}  // namespace psbench::bench
