#pragma once

#include <unistd.h>

#include <map>
#include <string>

namespace psbench {

/// The environment variables whose names start with `prefix`.
inline std::map<std::string, std::string> variables_with_prefix(const std::string& prefix) {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string assignment = *entry;
    const std::size_t equals = assignment.find('=');
    if (assignment.starts_with(prefix))
      variables[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return variables;
}

}  // namespace psbench
