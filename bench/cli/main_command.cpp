#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <sstream>

#include "psbench/bench/cli/command.h"

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/output_file.h"
#include "psbench/base/text.h"
#include "psbench/bench/cli/help.h"
#include "psbench/bench/cli/unknown_flags.h"
#include "psbench/bench/control/task_process.h"
#include "psbench/bench/machine/host.h"
#include "psbench/bench/system/pauses.h"
#include "psbench/results/format/file.h"
#include "psbench/results/report/escape.h"
#include "psbench/results/report/table.h"

namespace psbench::bench {
namespace {

// An agent starts this hidden command, and talks to it through its standard input.
Command task_command() {
  return {.name = "task",
          .flags = {{"label", "", "", Flag::Kind::Positional}},
          .run = [](const Arguments&) {
            run_task_process(*channel_to_parent());
            return kExitOk;
          }};
}

constexpr std::size_t kFlagColumn = 30;

std::string wrap_flag_help(const std::string& help) {
  std::string lines = results::wrap(help, 0, results::kTerminalWidth - kFlagColumn);
  lines.pop_back();
  return lines;
}

void declare(CLI::App& parser, const Flag& flag) {
  const bool positional = flag.kind == Flag::Kind::Positional;
  CLI::Option* option = flag.kind == Flag::Kind::Switch
                            ? parser.add_flag("--" + flag.name)
                            : parser.add_option((positional ? "" : "--") + flag.name);
  option->description(wrap_flag_help(flag.help))->group(flag.group);
  if (flag.kind == Flag::Kind::Switch) return;
  option->type_name(flag.value_name);
  if (positional) option->expected(0, CLI::detail::expected_max_vector_size)->allow_extra_args();
  if (flag.kind == Flag::Kind::Value) {
    option->take_last();
  } else {
    option->take_all();
  }
}

// Makes `run` the default command, accepts `help` and `version` as commands, and accepts
// underscores in flags, as in the original benchmark's --data_mb.
std::vector<std::string> normalised_words(const std::vector<std::string>& command_line) {
  std::vector<std::string> words(command_line.begin() + 1, command_line.end());
  for (std::string previous; std::string & word : words) {
    if (word == "--") break;
    // The value of --background begins with dashes too, and may hold a file's name.
    if (std::exchange(previous, word) != "--background" && word.starts_with("--"))
      std::replace(word.begin(), std::find(word.begin(), word.end(), '='), '_', '-');
  }
  if (!words.empty() && words[0] == "version") words[0] = "--version";
  if (!words.empty() && words[0] == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const bool asks_about_psbench =
      !words.empty() && (words[0] == "-h" || words[0] == "--help" || words[0] == "--version");
  if (words.empty() || (words[0].starts_with('-') && !asks_about_psbench))
    words.insert(words.begin(), "run");
  return words;
}

void check_command_name(const std::string& word, const std::vector<Command>& commands) {
  std::vector<std::string> listed;
  for (const Command& command : commands) {
    if (command.name == word) return;
    if (!command.help.empty()) listed.push_back(command.name);
  }
  if (!word.starts_with('-'))
    throw UsageError(fmt::format("unknown command '{}'; {}", word, suggestion_for(word, listed)));
}

std::string quoting_hint(const std::vector<std::string>& command_line,
                         const std::vector<std::string>& extras) {
  if (std::ranges::count(command_line, "--background") == 0 || extras.front().starts_with('-'))
    return "";
  return ", and put all of --background's flags in one pair of quotes";
}

int dispatch(const std::vector<std::string>& command_line) {
  const std::vector<Command> commands = all_commands();
  CLI::App app(
      "Measures parameter-server traffic and collectives over a transport.\n"
      "With no command, psbench does `run`.",
      "psbench");
  app.set_version_flag("--version", "psbench " + psbench_version());
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(kFlagColumn);
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, wrap_flag_help(command.help));
    parser->group("Commands")->footer(examples_text(command.name));
    parser->set_help_flag();  // It is added again below, after the common flags.
    parser->allow_extras();   // explain_unknown_words() gives a better error than CLI11.
    if (command.help.empty()) parser->group("");
    for (const Flag& flag : in_help_order(command.flags)) declare(*parser, flag);
    parser->set_help_flag("-h,--help", "Print this help");
  }
  app.footer(examples_text("") + "\n\n`psbench COMMAND --help` lists a command's flags.");

  std::vector<std::string> words = normalised_words(command_line);
  check_command_name(words.front(), commands);
  std::reverse(words.begin(), words.end());
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    const int status = app.exit(request, text);
    print(text.str());
    return status;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see --help", error.what()));
  }

  for (const Command& command : commands) {
    const CLI::App* parser = app.get_subcommand(command.name);
    if (!parser->parsed()) continue;
    if (const auto extras = parser->remaining(); parser->remaining_size() > 0)
      throw UsageError(explain_unknown_words(extras, command) + quoting_hint(command_line, extras));
    Arguments arguments{.command_line = command_line};
    arguments.command_line.front() = "psbench";
    for (const CLI::Option* option : parser->get_options()) {
      if (option->count() > 0) arguments.given[option->get_single_name()] = option->results();
    }
    for (const char* flag : {"out", "jsonl", "trace"}) {
      if (!arguments.has(flag)) continue;
      std::vector<std::string>& names = arguments.given[flag];
      std::replace_if(names.begin(), names.end(), names_standard_output, "-");
    }
    return command.run(arguments);
  }
  throw UsageError("no command given; see --help");
}

// A caller that reads JSON from standard output gets it on every path, even for an unknown flag.
bool wants_json_output(const std::vector<std::string>& words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with("--out=") && names_standard_output(words[i].substr(6))) return true;
    if (i > 0 && words[i - 1] == "--out" && names_standard_output(words[i])) return true;
  }
  return false;
}

// Resets what the process may have inherited: closed standard streams, whose numbers sockets would
// take; an ignored SIGCHLD, which hides the children's exit statuses; and the process name "exe".
void repair_inheritance() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    // A write to standard output must still fail.
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", fd == STDOUT_FILENO ? O_RDONLY : O_RDWR);
  }
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  ::prctl(PR_SET_NAME, "psbench");
}

}  // namespace

std::vector<Command> all_commands() {
  return {run_command(),    serve_command(), sweep_command(),       reproduce_command(),
          tune_command(),   soak_command(),  check_command(),       report_command(),
          import_command(), ab_command(),    compare_command(),     trend_command(),
          info_command(),   agent_command(), guest_agent_command(), generate_command(),
          task_command()};
}

int main_command(std::vector<std::string> command_line) {
  const auto complain = [&](const std::exception& error, int status) {
    if (wants_json_output(command_line))
      std::cout << results::to_json_text(results::Document{.error = error.what()}) << std::flush;
    std::cerr << "psbench: " << results::printable(error.what()) << "\n";
    return status;
  };
  repair_inheritance();
  catch_closed_pipes();
  watch_for_stops();
  if (command_line.empty()) command_line.emplace_back("psbench");
  try {
    return dispatch(command_line);
  } catch (const UsageError& error) {
    return complain(error, kExitUsage);
  } catch (const transport::BadOption& error) {
    return complain(error, kExitUsage);
  } catch (const FileError& error) {
    return complain(error, kExitUsage);
  } catch (const Interrupted& error) {
    return complain(error, kExitInterrupted);
  } catch (const std::bad_alloc&) {
    return complain(std::runtime_error("out of memory; raise `ulimit -v` or the cgroup's limit, or "
                                       "use smaller files and sweeps"),
                    kExitFailed);
  } catch (const std::exception& error) {
    return complain(error, kExitFailed);
  }
}

}  // namespace psbench::bench
