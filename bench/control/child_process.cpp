#include "psbench/bench/control/child_process.h"

#include <fmt/format.h>

#include <cstring>

namespace psbench::bench {
namespace {

Subprocess::Spec this_program(std::vector<std::string> arguments, int channel) {
  arguments.insert(arguments.begin(), program_invocation_name);
  // Unlike the program's path, /proc/self/exe is the same binary after a rebuild or an upgrade.
  return {.program = "/proc/self/exe", .arguments = std::move(arguments), .input = channel};
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& arguments, DescriptorPair ends)
    : channel_(std::move(ends.ours)), process_(this_program(arguments, ends.theirs.get())) {}

Subprocess::Ending ChildProcess::finish(transport::Clock::duration grace) {
  channel_.hang_up();
  return process_.finish(transport::Clock::now() + grace);
}

std::optional<std::string> describe_failure(const Subprocess::Ending& ending) {
  if (ending.overdue) return "did not exit, and was killed";
  if (ending.signal != 0)
    return fmt::format("was killed by signal {} ({})", ending.signal, ::strsignal(ending.signal));
  if (ending.status != 0) return fmt::format("exited with status {}", ending.status);
  return std::nullopt;
}

}  // namespace psbench::bench
