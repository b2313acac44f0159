#include "psbench/bench/system/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "psbench/transport/waiter.h"

namespace psbench::bench {
namespace {

std::atomic<bool> stop_requested{false};
pid_t needed_parent = 0;

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    ::sigaction(signal, nullptr, &before);
    const bool under_nohup = signal == SIGHUP && before.sa_handler == SIG_IGN;
    if (!under_nohup) ::sigaction(signal, &action, nullptr);
  }
}

void stop_when_orphaned() { needed_parent = ::getppid(); }

void throw_if_interrupted() {
  const bool orphaned =
      needed_parent != 0 && (::getppid() != needed_parent || transport::poll_one(STDERR_FILENO, 0));
  if (stop_requested || orphaned) throw Interrupted();
}

}  // namespace psbench::bench
