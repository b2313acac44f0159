#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <string>

#include "psbench/transport/error.h"
#include "psbench/transport/file_descriptor.h"

namespace psbench::transport::tcp {

inline std::string congestion_control(const FileDescriptor& socket) {
  std::array<char, 32> name{};
  socklen_t length = name.size() - 1;
  check_errno(::getsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(), &length),
              "TCP_CONGESTION");
  return name.data();
}

/// Returns false, with errno set, if the kernel lacks the algorithm or denies it to this user.
inline bool set_congestion_control(const FileDescriptor& socket, const std::string& name) {
  return ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, name.data(),
                      static_cast<socklen_t>(name.size())) == 0;
}

}  // namespace psbench::transport::tcp
