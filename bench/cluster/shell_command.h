#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace psbench::bench {

struct ShellOutcome {
  int status = 0;  ///< As a shell gives it: 128 plus the signal for a process that was killed.
  std::string output;
  std::string errors;
};

/// Runs the user's own command line with arguments after it, which the shell never interprets.
/// It is ended, with its process group, after `limit` or before Interrupted is thrown.
ShellOutcome run_shell_command(const std::string& command,
                               const std::vector<std::string>& arguments,
                               std::chrono::seconds limit);

}  // namespace psbench::bench
