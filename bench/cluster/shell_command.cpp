#include "psbench/bench/cluster/shell_command.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <csignal>
#include <utility>

#include "psbench/bench/cluster/interrupt.h"
#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/waiter.h"

namespace psbench::bench {
namespace {

using transport::check_errno;
using transport::FileDescriptor;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    check_errno(::pipe2(ends.data(), O_CLOEXEC), "pipe2");
    out = FileDescriptor(ends[0]);
    in = FileDescriptor(ends[1]);
  }

  // Closes `out` at the end of the text.
  void read_into(std::string& text) {
    if (!out || !transport::poll_one(out.get(), POLLIN)) return;
    std::array<char, 16384> block;
    const ssize_t count = ::read(out.get(), block.data(), block.size());
    if (count > 0) {
      text.append(block.data(), count);
    } else {
      out = {};
    }
  }

  FileDescriptor in;
  FileDescriptor out;
};

class ProcessGroup {
 public:
  ProcessGroup(char* const* argv, const Pipe& output, const Pipe& errors)
      : leader_(check_errno(::fork(), "fork")) {
    if (leader_ != 0) {
      ::setpgid(leader_, leader_);
      return;
    }
    ::setpgid(0, 0);
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(output.in.get(), STDOUT_FILENO);
    ::dup2(errors.in.get(), STDERR_FILENO);
    ::execv("/bin/sh", argv);
    ::_exit(127);
  }
  ProcessGroup(const ProcessGroup&) = delete;
  ProcessGroup& operator=(const ProcessGroup&) = delete;
  ~ProcessGroup() {
    if (leader_ != 0) end();
  }

  // The leader stays unreaped, so that its number cannot pass to another group.
  [[nodiscard]] bool leader_has_exited() const {
    siginfo_t exited{};
    return ::waitid(P_PID, leader_, &exited, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           exited.si_pid != 0;
  }

  int end() {
    int status = 0;
    ::kill(-leader_, SIGKILL);
    ::waitpid(std::exchange(leader_, 0), &status, 0);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

 private:
  pid_t leader_;
};

}  // namespace

ShellOutcome run_shell_command(const std::string& command,
                               const std::vector<std::string>& arguments,
                               std::chrono::seconds limit) {
  std::vector<std::string> words{"sh", "-c", boost::trim_copy(command) + " \"$@\"", "sh"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv;
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  Pipe output;
  Pipe errors;
  ProcessGroup group(argv.data(), output, errors);
  output.in = {};
  errors.in = {};
  ShellOutcome outcome;
  for (const auto deadline = transport::Clock::now() + limit; transport::Clock::now() < deadline;) {
    throw_if_interrupted();
    const bool exited = group.leader_has_exited();
    std::array<pollfd, 2> watched{{{output.out.get(), POLLIN, 0}, {errors.out.get(), POLLIN, 0}}};
    const int patience_ms = output.out || errors.out ? 100 : 1;
    if (::poll(watched.data(), watched.size(), exited ? 0 : patience_ms) == 0 && exited) break;
    output.read_into(outcome.output);
    errors.read_into(outcome.errors);
  }
  outcome.status = group.end();
  return outcome;
}

}  // namespace psbench::bench
