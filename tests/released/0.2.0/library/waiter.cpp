#include "psbench/transport/waiter.h"

#include <poll.h>

namespace psbench::transport {

bool poll_one(int fd, short events, std::chrono::milliseconds limit) {
  pollfd watched{.fd = fd, .events = events};
  const int ready = ::poll(&watched, 1, static_cast<int>(limit.count()));
  if (ready < 0 && errno == EINTR) return false;
  return check_errno(ready, "poll") > 0;
}

void Waiter::until_polled(int fd, short events) {
  // Spinning on poll(), unlike on recv(), leaves the socket's lock to the network stack.
  bool woken = false;
  until([&] { return woken || (may_spin_ && poll_one(fd, events)); },
        [&] { woken = poll_one(fd, events, kNap); });
}

}  // namespace psbench::transport
