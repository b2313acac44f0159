// Commands describe their flags as data, and main_command.cpp alone hands them to CLI11.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace psbench::bench {

struct Flag {
  enum class Kind : std::uint8_t { Value, Repeated, Switch, Positional };

  std::string name;  ///< The name has no leading dashes. Users may spell it with underscores.
  std::string value_name;
  std::string help;
  Kind kind = Kind::Value;
  std::string group;  ///< The help lists it under this heading, or else under Options.
};

/// Holds the flags that were given, and their values.
struct Arguments {
  std::map<std::string, std::vector<std::string>> given;
  std::vector<std::string> command_line;

  [[nodiscard]] bool has(const std::string& flag) const { return given.contains(flag); }
  [[nodiscard]] std::vector<std::string> all(const std::string& flag) const;
  [[nodiscard]] std::optional<std::string> text(const std::string& flag) const;
  /// count() and seconds() throw UsageError for a value that is malformed or out of range.
  [[nodiscard]] std::uint64_t count(const std::string& flag, std::uint64_t fallback,
                                    std::uint64_t least, std::uint64_t most) const;
  /// Takes "90", "90s", "250ms", "5m" and "1h".
  [[nodiscard]] double seconds(const std::string& flag, double fallback, double least) const;
  /// Reads a time in seconds, and demands its unit, since nobody means seconds by a bare number.
  [[nodiscard]] std::optional<double> latency(const std::string& flag) const;
  /// Takes "3%" and "0.03", above zero and below 100%.
  [[nodiscard]] double share(const std::string& flag, double fallback) const;
  /// Finds --format's value among the names. The default follows --out's ending, or is the first.
  [[nodiscard]] std::size_t format(const std::vector<std::string>& names) const;
  /// Gives the flag's value, or "-". Throws UsageError if it would overwrite one of the inputs.
  [[nodiscard]] std::string output_apart_from(const std::vector<std::string>& inputs,
                                              const std::string& flag = "out") const;
};

struct Command {
  std::string name;
  std::string help;  ///< A command without help is hidden.
  std::vector<Flag> flags;
  std::function<int(const Arguments&)> run;  ///< Returns the exit status.
};

Command run_command();
Command sweep_command();
Command reproduce_command();
Command tune_command();
Command soak_command();
Command check_command();
Command report_command();
Command import_command();
Command ab_command();
Command compare_command();
Command trend_command();
Command info_command();
Command serve_command();
Command agent_command();
Command guest_agent_command();
Command generate_command();

std::vector<Command> all_commands();

/// Parses the command line, runs the command, prints any error and returns the exit status.
int main_command(std::vector<std::string> command_line);

}  // namespace psbench::bench
