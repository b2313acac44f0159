#pragma once

#include <string>
#include <string_view>

namespace psbench::bench {

/// What --copy sends: files, each after a line with its size and its path, and then a line of "0".
/// Throws LaunchFailure if one cannot be read.
class ProgramCopy {
 public:
  ProgramCopy();

  /// The program and its modules.
  [[nodiscard]] std::string_view program() const { return program_; }
  /// The program's own shared libraries, except glibc's. A module's libraries are not sent, since
  /// they must match the host's drivers.
  std::string_view libraries();

 private:
  std::string program_;
  std::string libraries_;
};

}  // namespace psbench::bench
