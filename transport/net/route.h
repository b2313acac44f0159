// Finds and chooses the egress interface of a connection.
#pragma once

#include <cstdint>
#include <string>

#include "psbench/transport/net/socket.h"

namespace psbench::transport::net {

/// The kernel's buffer memory for a busy TCP connection, as measured with many on one host.
constexpr std::uint64_t kUsualBuffered = 5 << 18;

/// The interface that an address's label, such as eth0:1, belongs to.
inline std::string interface_of_label(const std::string& label) {
  return label.substr(0, label.find(':'));
}

/// Whether it is the loopback or a dummy interface. A routed fabric keeps the host's address on
/// one, and the routes choose the egress interface. The functions below leave that choice to them.
bool only_holds_addresses(const std::string& interface);

/// Binds the socket to the interface with SO_BINDTODEVICE. Before Linux 5.7 only root may, and for
/// other users this does nothing, so check the outcome with interface_of().
void bind_to_interface(const FileDescriptor& socket, const std::string& interface);

/// Returns the socket's egress interface, or "" if it is unknown or the peer is on this host.
std::string interface_of(const FileDescriptor& connected);
/// Like interface_of(), but for a socket that is bound to no address or interface.
std::string interface_towards(const Address& peer);

/// Throws Error if the egress interface is not the one that the user chose.
void check_leaves_by(const std::string& chosen, const std::string& used);

}  // namespace psbench::transport::net
