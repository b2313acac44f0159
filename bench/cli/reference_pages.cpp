#include "psbench/bench/cli/reference_pages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <set>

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

using FlagNames = std::set<std::string>;

std::string quoted_list(const FlagNames& names) {
  return fmt::format("`--{}`", fmt::join(names, "`, `--"));
}

// Describes each flag under the first command that has it.
class CommandSections {
 public:
  std::string next(const Command& command) {
    std::vector<Definition> own;
    std::map<std::string, FlagNames> shared_with;
    for (const Flag& flag : in_help_order(command.flags)) {
      const auto [entry, is_new] = described_by_.emplace(definition_of(flag), command.name);
      if (is_new || flag.kind == Flag::Kind::Positional) {
        own.push_back(entry->first);
        described_flags_[command.name].insert(flag.name);
      } else {
        shared_with[entry->second].insert(flag.name);
      }
    }
    std::string text = fmt::format("\n## psbench {}\n\n{}.\n", command.name, command.help);
    if (!own.empty()) text += definitions_table("argument", own);
    for (const auto& [other, shared] : shared_with)
      text += "\n" + results::wrap(sharing_sentence(command.name, other, shared), 0);
    return text;
  }

 private:
  std::string sharing_sentence(const std::string& command, const std::string& other,
                               const FlagNames& shared) {
    FlagNames lacking = described_flags_[other];
    std::erase_if(lacking, [&](const std::string& name) {
      return shared.contains(name) || described_flags_[command].contains(name);
    });
    const std::string link = fmt::format("[`{0}`](#psbench-{0})", other);
    if (lacking.empty() || lacking.size() >= shared.size())
      return fmt::format("It also takes {}, as {} does.", quoted_list(shared), link);
    return fmt::format("It also takes the flags of {}, except for {}.", link, quoted_list(lacking));
  }

  std::map<Definition, std::string> described_by_;
  std::map<std::string, FlagNames> described_flags_;
};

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
  CommandSections sections;
  for (const Command& command : documented_commands()) text += sections.next(command);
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
