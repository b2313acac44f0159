// How --help and the manual page arrange the commands and their flags.
#pragma once

#include <string>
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

/// For no command, the first example of each.
std::vector<Example> examples_of(const std::string& command);
std::string examples_text(const std::string& command);

/// Each with a group: the common ones first, then the command's own, then those that several share.
std::vector<Flag> in_help_order(std::vector<Flag> flags);

/// The same flags, with this group where they have none.
std::vector<Flag> in_group(const std::string& group, std::vector<Flag> flags);

}  // namespace psbench::bench
