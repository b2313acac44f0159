// A blocking loopback connection for the bare prototypes. It splices what it sends, as psbench
// does.
#pragma once

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "bare.h"

class Connection {
 public:
  Connection() {
    const int listener = make_socket();
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* any = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    insist(bind(listener, any, size) == 0 && listen(listener, 1) == 0 &&
               getsockname(listener, any, &size) == 0 && connect(sender_, any, size) == 0,
           "connecting");
    receiver_ = accept(listener, nullptr, nullptr);
    close(listener);
    insist(pipe(pipe_.data()) == 0 && fcntl(pipe_[1], F_SETPIPE_SZ, 1 << 20) > 0, "making a pipe");
  }

  void send(Words words) const {
    set_cork(1);
    for (auto bytes = std::as_writable_bytes(words); !bytes.empty();) {
      const iovec rest{bytes.data(), bytes.size()};
      ssize_t piped = vmsplice(pipe_[1], &rest, 1, 0);
      insist(piped > 0, "vmsplice");
      bytes = bytes.subspan(piped);
      while (piped > 0) {
        const ssize_t sent = splice(pipe_[0], nullptr, sender_, nullptr, piped, 0);
        insist(sent > 0, "splice");
        piped -= sent;
      }
    }
    set_cork(0);
  }

  void receive(Words words) const {
    const auto size = static_cast<ssize_t>(words.size_bytes());
    insist(recv(receiver_, words.data(), size, MSG_WAITALL) == size, "recv");
  }

  void acknowledge() const { insist(write(receiver_, "", 1) == 1, "acknowledging"); }
  void await_acknowledgement() const {
    char byte = 0;
    insist(read(sender_, &byte, 1) == 1, "waiting for an acknowledgement");
  }

 private:
  static int make_socket() {
    const int made = socket(AF_INET, SOCK_STREAM, 0);
    const int on = 1;
    setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const timeval limit{.tv_sec = 10};
    setsockopt(made, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    // Reno is always allowed, and cubic replaces it if it is too.
    for (const std::string_view name : {"reno", "cubic"})
      setsockopt(made, IPPROTO_TCP, TCP_CONGESTION, name.data(), name.size());
    return made;
  }

  void set_cork(int on) const { setsockopt(sender_, IPPROTO_TCP, TCP_CORK, &on, sizeof on); }

  int sender_ = make_socket();
  int receiver_ = -1;
  std::array<int, 2> pipe_{};
};
