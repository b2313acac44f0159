#include "psbench/transport/net/socket.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <cstring>

#include "psbench/transport/owned.h"

namespace psbench::transport::net {
namespace {

constexpr const char* kClosedByPeer = "the peer closed the connection";

// A message of one byte, with ancillary space for one descriptor.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

Address Address::resolve(const std::string& host, std::uint16_t port) {
  return resolve_all(host, port).front();
}

std::vector<Address> Address::resolve_all(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) throw Error(fmt::format("cannot resolve '{}': {}", host, ::gai_strerror(error)));
  const Owned<addrinfo, ::freeaddrinfo> owner(found);
  std::vector<Address> all;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next)
    all.push_back(unpack({reinterpret_cast<const char*>(each->ai_addr), each->ai_addrlen}));
  return all;
}

Address Address::anonymous_unix() {
  return {.storage = {.ss_family = AF_UNIX}, .length = sizeof(sa_family_t)};
}

Address Address::of_socket(const FileDescriptor& socket) {
  Address address;
  check_errno(::getsockname(socket.get(), address.get(), &address.length), "getsockname");
  return address;
}

Address Address::of_peer(const FileDescriptor& socket) {
  Address address;
  check_errno(::getpeername(socket.get(), address.get(), &address.length), "getpeername");
  return address;
}

Address Address::unpack(std::string_view packed) {
  Address address;
  if (packed.size() < sizeof(sa_family_t) || packed.size() > sizeof address.storage) {
    throw Error("the peer's address is malformed");
  }
  std::memcpy(&address.storage, packed.data(), packed.size());
  address.length = static_cast<socklen_t>(packed.size());
  return address;
}

std::string Address::pack() const { return {reinterpret_cast<const char*>(&storage), length}; }

std::string Address::host() const {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(get(), length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

// IPv4 and IPv6 addresses keep the port at the same offset.
std::uint16_t Address::port() const {
  return ntohs(reinterpret_cast<const sockaddr_in*>(get())->sin_port);
}

std::string Address::text() const {
  if (family() == AF_UNIX) return "a local socket";
  return family() == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                              : fmt::format("{}:{}", host(), port());
}

FileDescriptor make_socket(int family) {
  return FileDescriptor(
      check_errno(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket"));
}

void set_option(const FileDescriptor& socket, int level, int name, int value, const char* label) {
  check_errno(::setsockopt(socket.get(), level, name, &value, sizeof value), label);
}

void send_at_once(const FileDescriptor& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1, "TCP_NODELAY");
}

int get_option(const FileDescriptor& socket, int level, int name) {
  int value = 0;
  socklen_t length = sizeof value;
  check_errno(::getsockopt(socket.get(), level, name, &value, &length), "getsockopt");
  return value;
}

void listen_at(const FileDescriptor& socket, const Address& address) {
  // The next repetition reuses a fixed port while old connections are still in TIME_WAIT.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1, "SO_REUSEADDR");
  if (::bind(socket.get(), address.get(), address.length) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    const int code = errno;
    throw Error(fmt::format("cannot listen on {}: {}{}", address.text(), errno_text(code),
                            code == EADDRINUSE ? "; choose another port, or none" : ""));
  }
}

void connect_to(const FileDescriptor& socket, const Address& address, Waiter& waiter) {
  int code = ::connect(socket.get(), address.get(), address.length) == 0 ? 0 : errno;
  if (code == EINPROGRESS) {
    waiter.until_polled(socket.get(), POLLOUT);
    code = get_option(socket, SOL_SOCKET, SO_ERROR);
  }
  if (code != 0) {
    throw PeerLost(fmt::format("cannot connect to {}: {}", address.text(), errno_text(code)));
  }
}

std::uint64_t bytes_moved(ssize_t result, const char* call) {
  if (result >= 0) return static_cast<std::uint64_t>(result);
  const int code = errno;
  if (code == EAGAIN || code == EINTR) return 0;
  const std::string message = fmt::format("{}: {}", call, errno_text(code));
  if (code == EPIPE || code == ECONNRESET || code == ETIMEDOUT) throw PeerLost(message);
  throw Error(message);
}

std::uint64_t receive_some(const FileDescriptor& socket, std::span<std::byte> buffer) {
  const ssize_t result = ::recv(socket.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (result == 0) throw PeerLost(kClosedByPeer);
  return bytes_moved(result, "recv");
}

std::uint64_t receive_some(const FileDescriptor& socket, std::span<iovec> parts) {
  msghdr all{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t result = ::recvmsg(socket.get(), &all, MSG_DONTWAIT);
  if (result == 0) throw PeerLost(kClosedByPeer);
  return bytes_moved(result, "recvmsg");
}

void send_all(const FileDescriptor& socket, std::span<const std::byte> bytes, Waiter& waiter,
              int flags) {
  while (!bytes.empty()) {
    const auto sent =
        bytes_moved(::send(socket.get(), bytes.data(), bytes.size(), flags | MSG_NOSIGNAL), "send");
    if (sent == 0) waiter.until_polled(socket.get(), POLLOUT);
    bytes = bytes.subspan(sent);
  }
}

void receive_all(const FileDescriptor& socket, std::span<std::byte> bytes, Waiter& waiter) {
  while (!bytes.empty()) {
    const auto received = receive_some(socket, bytes);
    if (received == 0) waiter.until_polled(socket.get(), POLLIN);
    bytes = bytes.subspan(received);
  }
}

std::string trade(const FileDescriptor& socket, const std::string& mine, Waiter& waiter) {
  auto size = static_cast<std::uint32_t>(mine.size());
  send_all(socket, std::as_bytes(std::span(&size, 1)), waiter);
  send_all(socket, std::as_bytes(std::span(mine)), waiter);
  receive_all(socket, std::as_writable_bytes(std::span(&size, 1)), waiter);
  std::string theirs(size, 0);
  receive_all(socket, std::as_writable_bytes(std::span(theirs)), waiter);
  return theirs;
}

void send_file(const FileDescriptor& socket, const FileDescriptor& file, Waiter& waiter) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = file.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  while (bytes_moved(::sendmsg(socket.get(), &message.header, MSG_NOSIGNAL), "sendmsg") == 0) {
    waiter.until_polled(socket.get(), POLLOUT);
  }
}

FileDescriptor receive_file(const FileDescriptor& socket, Waiter& waiter) {
  waiter.until_polled(socket.get(), POLLIN);
  DescriptorMessage message;
  if (bytes_moved(::recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC), "recvmsg") == 0) {
    throw PeerLost(kClosedByPeer);
  }
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    throw Error("the peer's shared-memory descriptor did not arrive; raise `ulimit -n`");
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return FileDescriptor(fd);
}

void check_peer_alive(const FileDescriptor& socket) {
  if (poll_one(socket.get(), POLLRDHUP)) throw PeerLost(kClosedByPeer);
}

}  // namespace psbench::transport::net
