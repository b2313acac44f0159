// --help and the manual page arrange the commands and their flags with these.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/spec/parameters.h"

namespace psbench::bench {

namespace help_group {
constexpr const char* kSampling = "Sampling";
constexpr const char* kHosts = "Hosts";
}  // namespace help_group

struct Example {
  std::string command;
  std::string flags;
  std::string purpose;

  [[nodiscard]] std::string line() const { return "psbench " + command + " " + flags; }
};

/// A name, and a sentence that explains it.
using Definition = std::pair<std::string, std::string>;

std::vector<Definition> environment_variables();
std::vector<Definition> exit_statuses();

/// Lists the commands that are not hidden.
std::vector<Command> documented_commands();

/// Lists a command's examples. An empty name gives the first example of every command.
std::vector<Example> examples_of(const std::string& command);
std::string examples_text(const std::string& command);

/// Groups and sorts flags: the common ones, the command's own, then those that several share.
std::vector<Flag> in_help_order(std::vector<Flag> flags);

/// Puts the flags that have no group into this one.
std::vector<Flag> in_group(const std::string& group, std::vector<Flag> flags);

}  // namespace psbench::bench
