#include "psbench/transport/tcp/senders.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/errqueue.h>
#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "psbench/transport/net/socket.h"

namespace psbench::transport::tcp {
namespace {

// Below this, pinning pages costs more than copying them.
constexpr std::uint64_t kSpliceFrom = 64 << 10;
// The most that an unprivileged process gets by default (fs.pipe-max-size).
constexpr int kPipeBytes = 1 << 20;

iovec as_iovec(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

class SocketSender : public Sender {
 public:
  SocketSender(const FileDescriptor& socket, Waiter& waiter) : socket_(socket), waiter_(waiter) {}

 protected:
  void send_header(const Message& message) {
    net::send_all(socket_, std::as_bytes(std::span(&message, 1)), waiter_,
                  message.size > 0 ? MSG_MORE : 0);
  }

  // Follows each attempt to send.
  void note_or_wait(std::uint64_t sent) {
    if (sent > 0) {
      waiter_.note_progress();
    } else {
      waiter_.until_polled(socket_.get(), POLLOUT);
    }
  }

  const FileDescriptor& socket_;
  Waiter& waiter_;
};

class CopySender final : public SocketSender {
 public:
  using SocketSender::SocketSender;

  void send(const Message& message, std::span<const std::byte> payload) override {
    auto header = std::as_bytes(std::span(&message, 1));
    while (!header.empty() || !payload.empty()) {
      std::array parts{as_iovec(header), as_iovec(payload)};
      const msghdr both{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
      const auto sent = net::bytes_moved(::sendmsg(socket_.get(), &both, MSG_NOSIGNAL), "sendmsg");
      note_or_wait(sent);
      const auto of_header = std::min<std::uint64_t>(sent, header.size());
      header = header.subspan(of_header);
      payload = payload.subspan(sent - of_header);
    }
  }

  [[nodiscard]] Facts facts() const override { return {{"tcp.send", "copy"}}; }
};

// Lends the payload's pages to the socket through a pipe, so this end copies nothing.
class SpliceSender final : public SocketSender {
 public:
  SpliceSender(const FileDescriptor& socket, Waiter& waiter) : SocketSender(socket, waiter) {
    std::array<int, 2> ends{};
    check_errno(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "pipe2");
    pipe_out_ = FileDescriptor(ends[0]);
    pipe_in_ = FileDescriptor(ends[1]);
    ::fcntl(pipe_in_.get(), F_SETPIPE_SZ, kPipeBytes);  // A user's pipes have a quota.
    pipe_bytes_ = check_errno(::fcntl(pipe_in_.get(), F_GETPIPE_SZ), "F_GETPIPE_SZ");

    std::byte trial{};
    const iovec one_byte{&trial, 1};
    if (::vmsplice(pipe_in_.get(), &one_byte, 1, 0) != 1 ||
        ::read(pipe_out_.get(), &trial, 1) != 1) {
      throw Unavailable(
          fmt::format("vmsplice is refused here ({}); use tcp.send=copy", errno_text()));
    }
    // splice() has no MSG_NOSIGNAL.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  }

  void send(const Message& message, std::span<const std::byte> payload) override {
    send_header(message);
    while (!payload.empty()) {
      const iovec pages = as_iovec(payload);
      auto piped = net::bytes_moved(::vmsplice(pipe_in_.get(), &pages, 1, 0), "vmsplice");
      payload = payload.subspan(piped);
      const unsigned flags = SPLICE_F_NONBLOCK | (payload.empty() ? 0 : SPLICE_F_MORE);
      while (piped > 0) {
        const auto sent = net::bytes_moved(
            ::splice(pipe_out_.get(), nullptr, socket_.get(), nullptr, piped, flags), "splice");
        note_or_wait(sent);
        piped -= sent;
      }
    }
  }

  [[nodiscard]] bool has_roomy_pipe() const { return pipe_bytes_ >= kPipeBytes; }

  [[nodiscard]] Facts facts() const override {
    return {{"tcp.send", "splice"}, {"tcp.pipe_bytes", std::to_string(pipe_bytes_)}};
  }

 private:
  FileDescriptor pipe_in_;
  FileDescriptor pipe_out_;
  int pipe_bytes_ = 0;
};

class ZeroCopySender final : public SocketSender {
 public:
  ZeroCopySender(const FileDescriptor& socket, Waiter& waiter) : SocketSender(socket, waiter) {
    try {
      net::set_option(socket_, SOL_SOCKET, SO_ZEROCOPY, 1, "SO_ZEROCOPY");
    } catch (const Error& error) {
      throw Unavailable(fmt::format("{}; use tcp.send=splice or copy", error.what()));
    }
  }

  void send(const Message& message, std::span<const std::byte> payload) override {
    reap();
    send_header(message);
    while (!payload.empty()) {
      const ssize_t result = ::send(socket_.get(), payload.data(), std::min(payload.size(), most_),
                                    MSG_ZEROCOPY | MSG_NOSIGNAL);
      if (result < 0 && errno == ENOBUFS) {
        make_room();
        continue;
      }
      const auto sent = net::bytes_moved(result, "send");
      if (sent > 0) ++unreleased_;
      note_or_wait(sent);
      reap();
      payload = payload.subspan(sent);
    }
  }

  void reap() override {
    while (unreleased_ > 0) {
      alignas(cmsghdr) std::array<char, 128> control{};
      msghdr notice{.msg_control = control.data(), .msg_controllen = control.size()};
      if (::recvmsg(socket_.get(), &notice, MSG_ERRQUEUE) < 0) return;
      const cmsghdr* entry = CMSG_FIRSTHDR(&notice);
      if (entry == nullptr) continue;
      sock_extended_err range{};
      std::memcpy(&range, CMSG_DATA(entry), sizeof range);
      if (range.ee_origin != SO_EE_ORIGIN_ZEROCOPY) continue;
      unreleased_ -= range.ee_data - range.ee_info + 1;
      copied_ = copied_ || (range.ee_code & SO_EE_CODE_ZEROCOPY_COPIED) != 0;
    }
  }

  void flush() override {
    while (unreleased_ > 0) await_release();
  }

  [[nodiscard]] Facts facts() const override {
    return {{"tcp.send", "zerocopy"}, {"tcp.kernel_copied", copied_ ? "yes" : "no"}};
  }

 private:
  void await_release() {
    const std::uint32_t before = unreleased_;
    waiter_.until_polled(socket_.get(), 0);
    reap();
    if (unreleased_ == before) net::check_peer_alive(socket_);
  }

  // Pages in flight count against the user's memlock limit.
  void make_room() {
    constexpr std::size_t kOnePage = 4096;
    if (unreleased_ > 0) {
      await_release();
    } else if (most_ > kOnePage) {
      most_ /= 2;
    } else {
      throw Error("MSG_ZEROCOPY cannot pin a page; raise `ulimit -l` or use tcp.send=splice");
    }
  }

  std::size_t most_ = 1 << 20;
  std::uint32_t unreleased_ = 0;
  bool copied_ = false;
};

}  // namespace

std::unique_ptr<Sender> make_sender(const std::string& method, const FileDescriptor& socket,
                                    std::uint64_t max_payload, Waiter& waiter) {
  if (method == "zerocopy") return std::make_unique<ZeroCopySender>(socket, waiter);
  if (method == "splice") return std::make_unique<SpliceSender>(socket, waiter);
  if (method == "auto" && max_payload >= kSpliceFrom) {
    try {
      auto splicer = std::make_unique<SpliceSender>(socket, waiter);
      if (splicer->has_roomy_pipe()) return splicer;
    } catch (const Unavailable&) {
      return std::make_unique<CopySender>(socket, waiter);
    }
  }
  return std::make_unique<CopySender>(socket, waiter);
}

}  // namespace psbench::transport::tcp
