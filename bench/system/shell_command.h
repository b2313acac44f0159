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

/// For /bin/sh: the user's own command line, then arguments that the shell never interprets.
std::vector<std::string> shell_words(const std::string& command,
                                     const std::vector<std::string>& arguments);

/// Where a program's complaint usually is.
std::string last_line(const std::string& text);

/// Runs shell_words(). It is ended, with its process group, after `limit` or before Interrupted
/// is thrown.
ShellOutcome run_shell_command(const std::string& command,
                               const std::vector<std::string>& arguments,
                               std::chrono::seconds limit);

}  // namespace psbench::bench
