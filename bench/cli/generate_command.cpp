// Generates the manual page, the shell completion, the parameters' part of the result schema and
// the reference pages from the commands' own descriptions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include <array>

#include "psbench/base/errors.h"
#include "psbench/base/output_file.h"
#include "psbench/bench/cli/command.h"
#include "psbench/bench/cli/help.h"
#include "psbench/bench/cli/reference_pages.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/spec/parameters.h"

namespace psbench::bench {
namespace {

std::string roff(std::string text) {
  boost::replace_all(text, "\\", "\\e");
  boost::replace_all(text, "-", "\\-");
  return "\\&" + text;  // The prefix keeps roff from reading the line as a request.
}

std::string manual_section(const Command& command) {
  std::string text = fmt::format(".SS psbench {}\n{}.\n", command.name, roff(command.help));
  for (const Flag& flag : in_help_order(command.flags)) {
    const std::string name =
        flag.kind == Flag::Kind::Positional ? "" : roff("--" + flag.name) + " ";
    text +=
        fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", name, roff(flag.value_name), roff(flag.help));
  }
  for (const Example& example : examples_of(command.name))
    text += fmt::format(".PP\n{}:\n.br\n{}\n", roff(example.purpose), roff(example.line()));
  return text;
}

std::string manual_list(const std::vector<Definition>& definitions) {
  std::string text;
  for (const auto& [name, meaning] : definitions)
    text += fmt::format(".TP\n.B {}\n{}\n", name, roff(meaning));
  return text;
}

std::string manual() {
  std::string sections;
  for (const Command& command : documented_commands()) sections += manual_section(command);
  return fmt::format(R"(.TH PSBENCH 1 "" "psbench {}"
.SH NAME
psbench \- measure parameter-server traffic and collectives over a transport
.SH SYNOPSIS
.B psbench
.RI [ command "] [" flag ...]
.SH DESCRIPTION
psbench runs a parameter server's assign_add, or a collective, between real processes,
and verifies what arrives.
With no command, it does
.BR run .
1 MB is a million bytes.
.SH COMMANDS
{}.SH ENVIRONMENT
{}.SH EXIT STATUS
{}.SH SEE ALSO
The manual in
.I share/doc/psbench
under the installation's prefix.
)",
                     psbench_version(), sections, manual_list(environment_variables()),
                     manual_list(exit_statuses()));
}

std::string completion() {
  std::vector<std::string> names;
  std::string flags_of_each;
  for (const Command& command : documented_commands()) {
    names.push_back(command.name);
    std::string flags = "--help";
    for (const Flag& flag : command.flags) {
      if (flag.kind != Flag::Kind::Positional) flags += " --" + flag.name;
    }
    flags_of_each += fmt::format("        {}) words='{}' ;;\n", command.name, flags);
  }
  return fmt::format(R"sh(_psbench() {{
    local current=${{COMP_WORDS[COMP_CWORD]}} command=${{COMP_WORDS[1]}} words=
    [[ $command != -* ]] || command=run
    case $command in
{}    esac
    if [[ $current != -* ]]; then
        words=
        ((COMP_CWORD > 1)) || words='{}'
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _psbench psbench
)sh",
                     flags_of_each, fmt::join(names, " "));
}

// The lines that docs/results.schema.json must have.
std::string parameter_schema() {
  constexpr std::array kTypes{R"("type": "boolean")", R"("type": "integer", "minimum": 0)",
                              R"("type": "number", "minimum": 0)", R"("type": "string")"};
  static_assert(kTypes.size() == std::variant_size_v<Scalar>);
  std::string lines;
  for (const Parameter& parameter : parameters()) {
    if (!parameter.alias_of.empty()) continue;
    lines += fmt::format(
        "        \"{}\": {{{}}},\n", parameter.key(),
        parameter.choices.empty()
            ? kTypes.at(parameter.value({}).index())
            : fmt::format(R"("enum": ["{}"])", fmt::join(parameter.choices, R"(", ")")));
  }
  return lines;
}

}  // namespace

Command generate_command() {
  return {.name = "generate",
          .flags = {{"what", "", "", Flag::Kind::Positional}, {"out", "FILE", ""}},
          .run = [](const Arguments& arguments) {
            const std::map<std::string, std::string (*)()> makers{
                {"manual", manual},
                {"completion", completion},
                {"schema", parameter_schema},
                {"commands", commands_page},
                {"transport-options", transport_options_page}};
            const auto maker = makers.find(arguments.text("what").value_or(""));
            if (maker == makers.end())
              throw UsageError(
                  "generate takes manual, completion, schema, commands or transport-options");
            OutputFile(arguments.text("out").value_or("-")).write(maker->second());
            return kExitOk;
          }};
}

}  // namespace psbench::bench
