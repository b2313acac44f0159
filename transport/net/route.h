// Which network interface a connection's packets leave by.
#pragma once

#include <cstdint>
#include <string>

#include "psbench/transport/net/socket.h"

namespace psbench::transport::net {

/// What the kernel holds for a busy TCP connection, as measured with many on one host.
constexpr std::uint64_t kUsualBuffered = 5 << 18;

/// Makes the socket send and receive by that interface alone. Before Linux 5.7 only root can, and
/// then this does nothing, so read the outcome back with interface_of().
void bind_to_interface(const FileDescriptor& socket, const std::string& interface);

/// These two ask the kernel, and are empty if it does not say or the peer is on this host.
std::string interface_of(const FileDescriptor& connected);
/// For a socket that is bound to nothing.
std::string interface_towards(const Address& peer);

/// Throws Error if data leaves by another interface than the one that the user chose.
void check_leaves_by(const std::string& chosen, const std::string& used);

}  // namespace psbench::transport::net
