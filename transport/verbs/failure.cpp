#include "psbench/transport/verbs/failure.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "psbench/transport/error.h"

namespace psbench::transport::verbs {

void check_status(int status, const char* call) {
  // Some providers return -1 and set errno instead, and some a negative errno.
  if (status != 0) {
    throw Error(fmt::format("{}: {}", call, errno_text(status == -1 ? errno : std::abs(status))));
  }
}

void throw_creation_failure(const char* call, std::uint64_t bytes_to_lock) {
  const int code = errno;
  rlimit limit{};
  if ((code == ENOMEM || code == EPERM) && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
      limit.rlim_cur != RLIM_INFINITY) {
    throw Error(fmt::format(
        "{} cannot lock {} more: the memlock limit of this process is {} KiB, and RDMA locks every "
        "tensor; raise it with `ulimit -l unlimited`, in /etc/security/limits.conf, or with "
        "`docker run --ulimit memlock=-1`",
        call, bytes_to_lock > 0 ? fmt::format("{} KiB", (bytes_to_lock + 1023) / 1024) : "any",
        limit.rlim_cur / 1024));
  }
  throw Error(fmt::format("{}: {}", call, errno_text(code)));
}

void throw_unreachable(const std::string& path, const std::string& evidence) {
  throw Error(fmt::format(
      "the peer is unreachable over RDMA ({}): {}; check the cable, the routes, the MTU and any "
      "firewall on UDP port 4791, or choose ports on one fabric with verbs.device and verbs.gid",
      path, evidence));
}

}  // namespace psbench::transport::verbs
