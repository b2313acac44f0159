// Users' shell commands may hold passwords, and result files are shared.
#pragma once

#include <string>
#include <vector>

namespace psbench::bench {

/// Keeps only the program and the names of the variables before it, since any value may be a
/// secret: "env SSHPASS=x sshpass -e ssh" becomes "env SSHPASS=*** sshpass ***".
std::string without_secrets(const std::string& command);

/// A psbench command line, without the secrets in the commands that its flags carry.
std::vector<std::string> command_line_without_secrets(std::vector<std::string> words);

}  // namespace psbench::bench
