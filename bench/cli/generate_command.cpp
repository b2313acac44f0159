// The manual page and the shell's completion, from the commands' own descriptions.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/results/output_file.h"

namespace psbench::bench {
namespace {

std::vector<Command> documented_commands() {
  std::vector<Command> commands = all_commands();
  std::erase_if(commands, [](const Command& command) { return command.help.empty(); });
  return commands;
}

std::string roff(std::string text) {
  boost::replace_all(text, "\\", "\\e");
  boost::replace_all(text, "-", "\\-");
  return "\\&" + text;  // So that no line begins as a request does.
}

std::string manual_section(const Command& command) {
  std::string text = fmt::format(".SS psbench {}\n{}.\n", command.name, roff(command.help));
  for (const Flag& flag : command.flags) {
    const std::string name =
        flag.kind == Flag::Kind::Positional ? "" : roff("--" + flag.name) + " ";
    text +=
        fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", name, roff(flag.value_name), roff(flag.help));
  }
  return text;
}

std::string manual() {
  std::string sections;
  for (const Command& command : documented_commands()) sections += manual_section(command);
  return fmt::format(R"(.TH PSBENCH 1 "" "psbench {}"
.SH NAME
psbench \- measure how fast workers update sharded parameters over a transport
.SH SYNOPSIS
.B psbench
.RI [ command "] [" flag ...]
.SH DESCRIPTION
psbench runs a parameter server's assign_add between real processes, and checks every byte.
With no command, it does
.BR run .
1 MB is a million bytes.
.SH COMMANDS
{}.SH ENVIRONMENT
.TP
.B PSBENCH_MODULE_PATH
More folders of transport modules, with colons between them.
.TP
.B PSBENCH_TOKEN
The secret of a run whose agents meet at an address.
.TP
.B PSBENCH_ALONE
If it is set, the variables of mpirun, srun and TF_CONFIG are ignored.
.SH EXIT STATUS
0 fine; 1 a case failed; 2 bad usage or input; 3 a regression;
4 a transport that was asked for by name cannot run; 130 interrupted.
.SH SEE ALSO
The manual in
.I share/doc/psbench
under the installation's prefix.
)",
                     psbench_version(), sections);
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

}  // namespace

Command generate_command() {
  return {.name = "generate",
          .flags = {{"what", "", "", Flag::Kind::Positional}, {"out", "FILE", ""}},
          .run = [](const Arguments& arguments) {
            const auto what = arguments.text("what");
            if (what != "manual" && what != "completion")
              throw UsageError("generate takes manual or completion");
            results::OutputFile(arguments.text("out").value_or("-"))
                .write(what == "manual" ? manual() : completion());
            return kExitOk;
          }};
}

}  // namespace psbench::bench
