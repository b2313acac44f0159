#include "psbench/transport/waiter.h"

#include <poll.h>

namespace psbench::transport {

bool poll_one(int fd, short events, std::chrono::milliseconds limit) {
  pollfd watched{.fd = fd, .events = events};
  sleep_on({&watched, 1}, limit);
  return watched.revents != 0;
}

void Waiter::until_polled(int fd, short events) {
  // Spinning on poll(), unlike on recv(), leaves the socket's lock to the network stack.
  bool woken = false;
  until([&] { return woken || (may_spin_ && poll_one(fd, events)); },
        [&] { woken = poll_one(fd, events, kNap); });
}

}  // namespace psbench::transport
