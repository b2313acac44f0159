#include "psbench/bench/cluster/child_process.h"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "psbench/transport/error.h"

namespace psbench::bench {
namespace {

using transport::check_errno;
using transport::Clock;

// Runs between fork() and exec(), where only async-signal-safe calls are allowed.
[[noreturn]] void become_child(pid_t parent, int channel, char* const* arguments) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // Ctrl-C reaches the whole process group, but only the coordinator should act on it.
  static_cast<void>(::signal(SIGINT, SIG_IGN));
  // Standard output is kept for results, and libraries log to it.
  if (::getppid() == parent && ::dup2(channel, STDIN_FILENO) >= 0 &&
      ::dup2(STDERR_FILENO, STDOUT_FILENO) >= 0) {
    // Unlike its path, this is still the same program after a rebuild or an upgrade.
    ::execv("/proc/self/exe", arguments);
  }
  ::_exit(127);
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& arguments) {
  std::array<int, 2> ends{};
  check_errno(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  const transport::FileDescriptor childs_end(ends[1]);
  channel_ = std::make_unique<Channel>(transport::FileDescriptor(ends[0]));

  std::vector<char*> argv{program_invocation_name};
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  const pid_t parent = ::getpid();
  pid_ = check_errno(::fork(), "fork");
  if (pid_ == 0) become_child(parent, childs_end.get(), argv.data());
}

ChildProcess::~ChildProcess() {
  kill();
  while (pid_ != 0 && ::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void ChildProcess::kill() const {
  if (pid_ != 0) ::kill(pid_, SIGKILL);
}

std::optional<std::string> ChildProcess::finish(std::chrono::milliseconds grace) {
  channel_.reset();
  const Clock::time_point deadline = Clock::now() + grace;
  int status = 0;
  bool overdue = false;
  while (check_errno(::waitpid(pid_, &status, WNOHANG), "waitpid") == 0) {
    overdue = Clock::now() > deadline;
    if (overdue) kill();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  pid_ = 0;
  if (overdue) return "did not exit, and was killed";
  if (WIFSIGNALED(status)) {
    aborted_ = WTERMSIG(status) == SIGABRT;
    return fmt::format("was killed by signal {} ({})", WTERMSIG(status),
                       ::strsignal(WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return std::nullopt;
}

}  // namespace psbench::bench
