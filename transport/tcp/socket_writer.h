#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <span>
#include <utility>

#include "psbench/transport/net/socket.h"

namespace psbench::transport::tcp {

/// The sending side of a socket: its system calls, its waits and its cork.
class SocketWriter {
 public:
  /// The socket and the waiter must outlive the writer.
  SocketWriter(const FileDescriptor& socket, Waiter& waiter) : socket_(socket), waiter_(waiter) {}

  [[nodiscard]] const FileDescriptor& socket() const { return socket_; }

  /// Holds back partial segments until uncork(). MSG_MORE is not enough, since each ACK sends what
  /// it has held back.
  void cork() { wants_cork_ = true; }
  void uncork() { set_cork(wants_cork_ = false); }
  [[nodiscard]] bool corked() const { return wants_cork_; }

  /// Returns the result of call(fd), which is a system call that sends.
  template <class Call>
  ssize_t attempt(Call call) {
    set_cork(wants_cork_);
    return call(socket_.get());
  }

  /// Returns how many bytes an attempt sent. If it sent none, this first waits for room.
  std::uint64_t count_or_wait(ssize_t result, const char* call) {
    const std::uint64_t sent = net::bytes_moved(result, call);
    if (sent > 0) {
      waiter_.note_progress();
    } else {
      wait_for(POLLOUT);
    }
    return sent;
  }

  template <class Call>
  std::uint64_t send_some(const char* name, Call call) {
    return count_or_wait(attempt(call), name);
  }

  void send_all(std::span<const std::byte> bytes, int flags) {
    const auto send_rest = [&](int fd) {
      return ::send(fd, bytes.data(), bytes.size(), flags | MSG_NOSIGNAL);
    };
    while (!bytes.empty()) bytes = bytes.subspan(send_some("send", send_rest));
  }

  /// Waits for poll() events. They may depend on the partial segment, so that is sent first.
  void wait_for(short events) {
    set_cork(false);
    waiter_.until_polled(socket_.get(), events);
  }

  /// Waits a millisecond, for a resource that poll() cannot watch.
  void back_off() {
    constexpr std::chrono::milliseconds kDelay{1};
    set_cork(false);
    const Clock::time_point end = Clock::now() + kDelay;
    waiter_.until([&] { return Clock::now() >= end; }, [&] { sleep_on({}, kDelay); });
  }

 private:
  void set_cork(bool on) {
    if (std::exchange(has_cork_, on) != on)
      net::set_option(socket_, IPPROTO_TCP, TCP_CORK, on ? 1 : 0, "TCP_CORK");
  }

  const FileDescriptor& socket_;
  Waiter& waiter_;
  bool wants_cork_ = false;
  bool has_cork_ = false;
};

}  // namespace psbench::transport::tcp
