#include "psbench/bench/cli/reference_pages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "psbench/bench/cli/help.h"
#include "psbench/results/report/table.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

std::string definitions_table(const char* heading, const std::vector<Definition>& definitions) {
  std::string text = fmt::format("\n| {} | meaning |\n|---|---|\n", heading);
  for (const auto& [name, meaning] : definitions) {
    text += fmt::format("| `{}` | {} |\n", boost::replace_all_copy(name, "|", "\\|"),
                        boost::replace_all_copy(meaning, "|", "\\|"));
  }
  return text;
}

Definition definition_of(const Flag& flag) {
  if (flag.kind == Flag::Kind::Positional) return {flag.value_name, flag.help};
  return {"--" + flag.name + (flag.value_name.empty() ? "" : " ") + flag.value_name, flag.help};
}

// `described_by` holds the command under which each flag is already described.
std::string command_section(const Command& command,
                            std::map<Definition, std::string>& described_by) {
  std::vector<Definition> own;
  std::map<std::string, std::vector<std::string>> shared_with;
  for (const Flag& flag : in_help_order(command.flags)) {
    const auto [entry, is_new] = described_by.emplace(definition_of(flag), command.name);
    if (is_new || flag.kind == Flag::Kind::Positional) {
      own.push_back(entry->first);
    } else {
      shared_with[entry->second].push_back("`--" + flag.name + "`");
    }
  }
  std::string text = fmt::format("\n## psbench {}\n\n{}.\n", command.name, command.help);
  if (!own.empty()) text += definitions_table("argument", own);
  for (const auto& [other, flags] : shared_with) {
    text += "\n" + results::wrap(fmt::format("It shares these with [`{0}`](#psbench-{0}): {1}.",
                                             other, fmt::join(flags, ", ")),
                                 0);
  }
  return text;
}

std::string values_of(const transport::OptionSpec& option) {
  using Kind = transport::OptionSpec::Kind;
  if (option.kind == Kind::Choice) return fmt::format(": {}", fmt::join(option.choices, ", "));
  if (option.kind == Kind::Text || option.max == UINT64_MAX) return "";
  const auto spelt = [&](std::uint64_t number) {
    return option.kind == Kind::Bytes ? transport::format_bytes(number) : std::to_string(number);
  };
  return fmt::format("; from {} to {}", spelt(option.min), spelt(option.max));
}

}  // namespace

std::string commands_page() {
  std::string text = R"(<!-- `psbench generate commands` writes this page. -->
# Commands and flags

This page lists what `psbench COMMAND --help` prints. A default stands in parentheses. With no
command, psbench does `run`. [Running cases](running.md) explains how values are written.
)";
  std::map<Definition, std::string> described_by;
  for (const Command& command : documented_commands())
    text += command_section(command, described_by);
  return text + "\n## Environment variables\n" +
         definitions_table("variable", environment_variables()) + "\n## Exit statuses\n" +
         definitions_table("status", exit_statuses());
}

std::string transport_options_page() {
  std::string text = R"(<!-- `psbench generate transport-options` writes this page. -->
# Transport options

Give an option as `--set KEY=VALUE`. Each is shown here with its default.
[Transports](transports.md) explains what they do, and what `auto` chooses.
)";
  for (const std::string& name : transport::transport_names()) {
    try {
      std::vector<Definition> options;
      for (const auto& option : transport::find_transport(name).describe().options)
        options.emplace_back(option.key + "=" + option.fallback, option.help + values_of(option));
      text += "\n## " + name + "\n" + definitions_table("option", options);
    } catch (const transport::Unavailable&) {
      continue;  // Only the module knows its options.
    }
  }
  return text;
}

}  // namespace psbench::bench
