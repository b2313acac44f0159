#include "psbench/bench/cluster/interrupt.h"

#include <atomic>
#include <csignal>

namespace psbench::bench {
namespace {

std::atomic<bool> stop_requested{false};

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

void throw_if_interrupted() {
  if (stop_requested) throw Interrupted();
}

}  // namespace psbench::bench
