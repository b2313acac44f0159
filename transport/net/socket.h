// Non-blocking stream sockets, for every transport that needs one.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/waiter.h"

namespace psbench::transport::net {

struct Address {
  sockaddr_storage storage{};
  socklen_t length = sizeof(sockaddr_storage);

  /// `host` is a numeric IPv4 or IPv6 address, or a host name.
  static Address resolve(const std::string& host, std::uint16_t port);
  static std::vector<Address> resolve_all(const std::string& host, std::uint16_t port);
  /// Binding to this gives a Unix socket a fresh name that is not in the file system.
  static Address anonymous_unix();
  static Address of_socket(const FileDescriptor& socket);
  static Address of_peer(const FileDescriptor& socket);
  static Address unpack(std::string_view packed);

  [[nodiscard]] std::string pack() const;
  [[nodiscard]] std::string host() const;
  [[nodiscard]] std::uint16_t port() const;
  /// "127.0.0.1:5000" or "[::1]:5000".
  [[nodiscard]] std::string text() const;
  [[nodiscard]] int family() const { return storage.ss_family; }
  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

FileDescriptor make_socket(int family);
void set_option(const FileDescriptor& socket, int level, int name, int value, const char* label);
/// Sets TCP_NODELAY.
void send_at_once(const FileDescriptor& socket);
int get_option(const FileDescriptor& socket, int level, int name);
void listen_at(const FileDescriptor& socket, const Address& address);
void connect_to(const FileDescriptor& socket, const Address& address, Waiter& waiter);

/// The bytes that a send or receive call moved: 0 if it would block. Throws PeerLost for a
/// broken connection, and Error for any other failure.
std::uint64_t bytes_moved(ssize_t result, const char* call);

/// Calls recv() once. Returns 0 if it would block, and throws PeerLost at the end of the stream.
std::uint64_t receive_some(const FileDescriptor& socket, std::span<std::byte> buffer);
std::uint64_t receive_some(const FileDescriptor& socket, std::span<iovec> parts);

void send_all(const FileDescriptor& socket, std::span<const std::byte> bytes, Waiter& waiter,
              int flags = 0);
void receive_all(const FileDescriptor& socket, std::span<std::byte> bytes, Waiter& waiter);

/// Exchanges a short string with the peer, which makes the same call.
std::string trade(const FileDescriptor& socket, const std::string& mine, Waiter& waiter);

template <class Plain>
Plain trade_struct(const FileDescriptor& socket, const Plain& mine, Waiter& waiter) {
  const std::string theirs =
      trade(socket, {reinterpret_cast<const char*>(&mine), sizeof mine}, waiter);
  if (theirs.size() != sizeof(Plain)) throw Error("the peer's set-up data is malformed");
  Plain plain;
  theirs.copy(reinterpret_cast<char*>(&plain), sizeof plain);
  return plain;
}

/// Passes an open file over a Unix socket.
void send_file(const FileDescriptor& socket, const FileDescriptor& file, Waiter& waiter);
FileDescriptor receive_file(const FileDescriptor& socket, Waiter& waiter);

/// Throws PeerLost if the other end has closed the connection.
void check_peer_alive(const FileDescriptor& socket);

}  // namespace psbench::transport::net
