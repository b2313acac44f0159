#include "psbench/bench/system/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <thread>

namespace psbench::bench {
namespace {

using transport::check_errno;
using transport::Clock;
using transport::FileDescriptor;

// Runs between fork() and exec(), where only async-signal-safe calls are allowed.
[[noreturn]] void exec_child(pid_t parent, const Subprocess::Spec& spec, char* const* argv) {
  if (spec.tie == Subprocess::Tie::Survivor) {
    ::setsid();
  } else if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) {
    ::_exit(127);
  }
  if (spec.tie == Subprocess::Tie::Group) ::setpgid(0, 0);
  if (spec.tie == Subprocess::Tie::Child) static_cast<void>(::signal(SIGINT, SIG_IGN));
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  const int input = spec.input >= 0 ? spec.input : ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (::dup2(input, STDIN_FILENO) >= 0 && ::dup2(spec.output, STDOUT_FILENO) >= 0 &&
      ::dup2(spec.errors, STDERR_FILENO) >= 0) {
    ::execv(spec.program.c_str(), argv);
  }
  ::_exit(127);
}

}  // namespace

DescriptorPair DescriptorPair::sockets() {
  std::array<int, 2> ends{};
  check_errno(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

DescriptorPair DescriptorPair::pipe() {
  std::array<int, 2> ends{};
  check_errno(::pipe2(ends.data(), O_CLOEXEC), "pipe2");
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

Subprocess::Subprocess(Spec spec) : tie_(spec.tie) {
  std::vector<char*> argv;
  for (std::string& argument : spec.arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const pid_t parent = ::getpid();
  pid_ = check_errno(::fork(), "fork");
  if (pid_ == 0) exec_child(parent, spec, argv.data());
  if (tie_ == Tie::Group) ::setpgid(pid_, pid_);  // The child does this too; either may run first.
}

Subprocess::~Subprocess() { finish(Clock::now()); }

// The child stays unreaped, so that its pid cannot be reused by another process or group.
bool Subprocess::has_exited() const {
  siginfo_t exited{};
  return pid_ == 0 || ::waitid(P_PID, pid_, &exited, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         exited.si_pid != 0;
}

void Subprocess::kill() const {
  if (pid_ != 0) ::kill(tie_ == Tie::Group ? -pid_ : pid_, SIGKILL);
}

Subprocess::Ending Subprocess::finish(Clock::time_point deadline) {
  if (pid_ == 0) return ending_;
  while (!has_exited() && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  ending_.overdue = !has_exited();
  kill();
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  ending_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  ending_.status = ending_.signal != 0 ? 128 + ending_.signal : WEXITSTATUS(status);
  return ending_;
}

}  // namespace psbench::bench
