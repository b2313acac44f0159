#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>

#include "psbench/bench/cli/command.h"

#include "psbench/bench/cluster/task_process.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/system/interrupt.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"
#include "psbench/results/report/escape.h"

namespace psbench::bench {
namespace {

// Started by an agent, which talks to it through its standard input.
Command task_command() {
  return {.name = "task",
          .flags = {{"label", "", "", Flag::Kind::Positional}},
          .run = [](const Arguments&) {
            run_task_process(*channel_to_parent());
            return kExitOk;
          }};
}

void declare(CLI::App& parser, const Flag& flag) {
  if (flag.kind == Flag::Kind::Switch) {
    parser.add_flag("--" + flag.name)->description(flag.help);
    return;
  }
  const bool positional = flag.kind == Flag::Kind::Positional;
  CLI::Option* option = parser.add_option((positional ? "" : "--") + flag.name);
  option->description(flag.help)->type_name(flag.value_name);
  if (positional) option->expected(0, CLI::detail::expected_max_vector_size)->allow_extra_args();
  if (flag.kind == Flag::Kind::Value) {
    option->take_last();
  } else {
    option->take_all();
  }
}

// Makes `run` the default, and takes the original's spelling of flags: --data_mb.
std::vector<std::string> normalised_words(const std::vector<std::string>& command_line) {
  std::vector<std::string> words(command_line.begin() + 1, command_line.end());
  for (std::string& word : words) {
    if (word == "--") break;
    if (word.starts_with("--"))
      std::replace(word.begin(), std::find(word.begin(), word.end(), '='), '_', '-');
  }
  const bool asks_about_psbench =
      !words.empty() && (words[0] == "-h" || words[0] == "--help" || words[0] == "--version");
  if (words.empty() || (words[0].starts_with('-') && !asks_about_psbench))
    words.insert(words.begin(), "run");
  return words;
}

int dispatch(const std::vector<std::string>& command_line) {
  const std::vector<Command> commands = all_commands();
  CLI::App app(
      "Measures how fast workers update sharded parameters over a transport.\n"
      "With no command, psbench does `run`.",
      "psbench");
  app.set_version_flag("--version", "psbench " + psbench_version());
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.help);
    if (command.help.empty()) parser->group("");
    for (const Flag& flag : command.flags) declare(*parser, flag);
  }

  std::vector<std::string> words = normalised_words(command_line);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see --help", error.what()));
  }

  for (const Command& command : commands) {
    const CLI::App* parser = app.get_subcommand(command.name);
    if (!parser->parsed()) continue;
    Arguments arguments{.command_line = command_line};
    arguments.command_line.front() = "psbench";
    for (const CLI::Option* option : parser->get_options()) {
      if (option->count() > 0) arguments.given[option->get_single_name()] = option->results();
    }
    return command.run(arguments);
  }
  throw UsageError("no command given; see --help");
}

// Whoever reads JSON from standard output gets it on every path, even for a flag that is unknown.
bool wants_json_output(const std::vector<std::string>& words) {
  const std::vector<std::string> apart{"--out", "-"};
  return std::find(words.begin(), words.end(), "--out=-") != words.end() ||
         std::search(words.begin(), words.end(), apart.begin(), apart.end()) != words.end();
}

// Undoes what an unusual parent may have left: closed standard streams, whose numbers sockets
// would take; ignored children, whose fate could not be told; and the name of /proc/self/exe.
void repair_inheritance() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  ::prctl(PR_SET_NAME, "psbench");
}

}  // namespace

std::vector<Command> all_commands() {
  return {run_command(),   sweep_command(),  reproduce_command(), tune_command(),
          soak_command(),  report_command(), ab_command(),        compare_command(),
          trend_command(), info_command(),   agent_command(),     generate_command(),
          task_command()};
}

int main_command(std::vector<std::string> command_line) {
  const auto complain = [&](const std::exception& error, int status) {
    if (wants_json_output(command_line))
      std::cout << results::to_json_text({.error = error.what()});
    std::cerr << "psbench: " << results::printable(error.what()) << "\n";
    return status;
  };
  repair_inheritance();
  if (command_line.empty()) command_line.emplace_back("psbench");
  try {
    const int status = dispatch(command_line);
    if (!std::cout.flush()) throw results::FileError("cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    return complain(error, kExitUsage);
  } catch (const transport::BadOption& error) {
    return complain(error, kExitUsage);
  } catch (const results::FileError& error) {
    return complain(error, kExitUsage);
  } catch (const Interrupted& error) {
    return complain(error, kExitInterrupted);
  } catch (const std::exception& error) {
    return complain(error, kExitFailed);
  }
}

}  // namespace psbench::bench
