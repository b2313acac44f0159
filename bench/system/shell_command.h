#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace psbench::bench {

struct ShellOutcome {
  int status = 0;  ///< The exit status, or 128 plus the signal that killed it, as in a shell.
  std::string output;
  std::string errors;
};

/// Builds the arguments of /bin/sh: the user's command line, followed by arguments that the shell
/// never interprets.
std::vector<std::string> shell_words(const std::string& command,
                                     const std::vector<std::string>& arguments);

/// Returns the last non-blank line, which usually holds a program's error message.
std::string last_line(const std::string& text);

/// Runs shell_words(). The command and its process group are killed after `limit`, or before
/// Interrupted is thrown.
ShellOutcome run_shell_command(const std::string& command,
                               const std::vector<std::string>& arguments,
                               std::chrono::seconds limit);

}  // namespace psbench::bench
