#include "psbench/transport/tcp/senders.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/errqueue.h>
#include <netinet/in.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/socket.h"
#include "psbench/transport/traits.h"

namespace psbench::transport::tcp {
namespace {

// Below this, pinning pages costs more than copying them.
constexpr std::uint64_t kMinSpliceBytes = 64 << 10;
// Within a long run it pays sooner, since the payload has no header to be sent by itself.
constexpr std::uint64_t kMinSpliceBytesInRun = 16 << 10;
// The largest pipe that an unprivileged process gets by default (fs.pipe-max-size).
constexpr int kPipeBytes = 1 << 20;

// Up to this size, copying payloads into one buffer costs less than the kernel's scatter-gather.
constexpr std::uint64_t kLargestPacked = 1 << 10;

std::uint64_t page_bytes() {
  static const auto bytes = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  return bytes;
}

// Neither splice() nor sendfile() has MSG_NOSIGNAL.
void ignore_broken_pipes() { static_cast<void>(std::signal(SIGPIPE, SIG_IGN)); }

std::span<iovec> up_to_iov_max(std::span<iovec> parts) {
  return parts.first(std::min<std::size_t>(parts.size(), IOV_MAX));
}

std::span<const std::byte> bytes_of(const iovec& part) {
  return {static_cast<const std::byte*>(part.iov_base), part.iov_len};
}

class SocketSender : public Sender {
 public:
  explicit SocketSender(SocketWriter& writer) : writer_(writer) {}

 protected:
  // Sends the header, and returns the remaining parts, which are the payloads.
  std::span<iovec> send_header(const Outgoing& outgoing) {
    writer_.send_all(bytes_of(outgoing.parts.front()), outgoing.payload_bytes > 0 ? MSG_MORE : 0);
    return outgoing.parts.subspan(1);
  }

  SocketWriter& writer_;
};

class CopySender final : public SocketSender {
 public:
  using SocketSender::SocketSender;

  void send(Outgoing outgoing) override {
    const int flags = outgoing.more ? MSG_MORE : 0;
    std::span<iovec> parts = outgoing.parts;
    if (parts.size() == 2 && parts[0].iov_len == 0)
      return writer_.send_all(bytes_of(parts[1]), flags);
    if (outgoing.payload_bytes <= kLargestPacked * (parts.size() - 1)) return pack(parts, flags);
    while (!parts.empty()) {
      const msghdr all{.msg_iov = parts.data(), .msg_iovlen = up_to_iov_max(parts).size()};
      const auto send_parts = [&](int fd) { return ::sendmsg(fd, &all, flags | MSG_NOSIGNAL); };
      parts = skip_bytes(parts, writer_.send_some("sendmsg", send_parts));
    }
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts{{"tcp.send", "copy"}};
    if (packed_several_) facts[kPackedFact] = std::to_string(kLargestPacked);
    return facts;
  }

 private:
  void pack(std::span<const iovec> parts, int flags) {
    packed_several_ = packed_several_ || parts.size() > 2;
    packed_.clear();
    for (const iovec& part : parts) {
      const auto* bytes = static_cast<const std::byte*>(part.iov_base);
      packed_.insert(packed_.end(), bytes, bytes + part.iov_len);
    }
    writer_.send_all(packed_, flags);
  }

  std::vector<std::byte> packed_;
  bool packed_several_ = false;
};

// Splices the payload's pages into the socket through a pipe, so this end copies nothing.
class SpliceSender final : public SocketSender {
 public:
  explicit SpliceSender(SocketWriter& writer) : SocketSender(writer) {
    std::array<int, 2> ends{};
    check_errno(::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "pipe2");
    pipe_out_ = FileDescriptor(ends[0]);
    pipe_in_ = FileDescriptor(ends[1]);
    ::fcntl(pipe_in_.get(), F_SETPIPE_SZ, kPipeBytes);  // It may fail: pipes have a per-user quota.
    pipe_bytes_ = check_errno(::fcntl(pipe_in_.get(), F_GETPIPE_SZ), "F_GETPIPE_SZ");

    std::byte trial{};
    const iovec one_byte{&trial, 1};
    if (::vmsplice(pipe_in_.get(), &one_byte, 1, 0) != 1 ||
        ::read(pipe_out_.get(), &trial, 1) != 1) {
      throw Unavailable(
          fmt::format("vmsplice is refused here ({}); use tcp.send=copy", errno_text()));
    }
    ignore_broken_pipes();
  }

  void send(Outgoing outgoing) override {
    for (std::span<iovec> parts = send_header(outgoing); !parts.empty();) {
      auto piped = net::bytes_moved(
          ::vmsplice(pipe_in_.get(), parts.data(), up_to_iov_max(parts).size(), 0), "vmsplice");
      parts = skip_bytes(parts, piped);
      const bool more = outgoing.more || !parts.empty();
      const unsigned flags = SPLICE_F_NONBLOCK | (more ? SPLICE_F_MORE : 0);
      while (piped > 0) {
        piped -= writer_.send_some("splice", [&](int fd) {
          return ::splice(pipe_out_.get(), nullptr, fd, nullptr, piped, flags);
        });
      }
    }
  }

  [[nodiscard]] bool has_large_pipe() const { return pipe_bytes_ >= kPipeBytes; }

  [[nodiscard]] Facts facts() const override {
    return {{"tcp.send", "splice"}, {"tcp.pipe_bytes", std::to_string(pipe_bytes_)}};
  }

 private:
  FileDescriptor pipe_in_;
  FileDescriptor pipe_out_;
  int pipe_bytes_ = 0;
};

// Lends the socket the pages of an outbox that is a file, with one system call for each payload.
class FileSender final : public SocketSender {
 public:
  FileSender(SocketWriter& writer, const SharedRegion& outbox)
      : SocketSender(writer), outbox_(outbox) {
    if (off_t start = 0; ::sendfile(writer.socket().get(), outbox_.file().get(), &start, 0) != 0) {
      throw Unavailable(
          fmt::format("sendfile is refused here ({}); use tcp.send=copy", errno_text()));
    }
    ignore_broken_pipes();
  }

  void send(Outgoing outgoing) override {
    // sendfile() has no MSG_MORE, and without the cork each call would end in a short segment.
    if (outgoing.payload_bytes > 0) writer_.cork();
    for (const iovec& part : send_header(outgoing)) {
      off_t offset = static_cast<std::byte*>(part.iov_base) - outbox_.bytes().data();
      for (std::uint64_t left = part.iov_len; left > 0;) {
        left -= writer_.send_some("sendfile", [&](int fd) {
          return ::sendfile(fd, outbox_.file().get(), &offset, left);
        });
      }
    }
  }

  [[nodiscard]] bool gathers() const override { return false; }

  [[nodiscard]] Facts facts() const override { return {{"tcp.send", "sendfile"}}; }

 private:
  const SharedRegion& outbox_;
};

class ZeroCopySender final : public SocketSender {
 public:
  explicit ZeroCopySender(SocketWriter& writer) : SocketSender(writer) {
    try {
      net::set_option(writer.socket(), SOL_SOCKET, SO_ZEROCOPY, 1, "SO_ZEROCOPY");
    } catch (const Error& error) {
      throw Unavailable(fmt::format("{}; use tcp.send=splice or copy", error.what()));
    }
  }

  void send(Outgoing outgoing) override {
    reap();
    for (std::span<iovec> parts = send_header(outgoing); !parts.empty();) {
      const ssize_t result = send_some(up_to_iov_max(parts));
      if (result < 0 && errno == ENOBUFS) {
        make_room();
        continue;
      }
      const auto sent = writer_.count_or_wait(result, "send");
      if (sent > 0) ++unreleased_;
      refusals_ = 0;
      // The memlock limit is shared with the user's other sockets, so it may have room again.
      if (sent > limit_ / 2 && limit_ < kMaxPerSend && ++full_sends_ % kSendsBeforeGrowing == 0)
        limit_ *= 2;
      reap();
      parts = skip_bytes(parts, sent);
    }
  }

  void reap() override {
    while (unreleased_ > 0) {
      alignas(cmsghdr) std::array<char, 128> control{};
      msghdr notice{.msg_control = control.data(), .msg_controllen = control.size()};
      if (::recvmsg(writer_.socket().get(), &notice, MSG_ERRQUEUE) < 0) return;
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
  // Sends at most limit_ bytes.
  ssize_t send_some(std::span<iovec> parts) {
    iovec head{parts[0].iov_base, std::min(parts[0].iov_len, limit_)};
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < parts.size() && bytes + parts[count].iov_len <= limit_;)
      bytes += parts[count++].iov_len;
    const msghdr some{.msg_iov = count > 0 ? parts.data() : &head,
                      .msg_iovlen = std::max<std::size_t>(count, 1)};
    return writer_.attempt(
        [&](int fd) { return ::sendmsg(fd, &some, MSG_ZEROCOPY | MSG_NOSIGNAL); });
  }

  void await_release() {
    const std::uint32_t before = unreleased_;
    writer_.wait_for(0);
    reap();
    if (unreleased_ == before) net::check_peer_alive(writer_.socket());
  }

  // Handles ENOBUFS. Pages in flight count against the user's memlock limit.
  void make_room() {
    if (unreleased_ > 0) {
      await_release();
    } else if (limit_ > page_bytes()) {
      limit_ /= 2;
    } else if (++refusals_ <= kMostRefusals) {
      writer_.back_off();  // The user's other sockets may hold the whole limit for a moment.
    } else {
      throw Error("MSG_ZEROCOPY cannot pin a page; raise `ulimit -l` or use tcp.send=splice");
    }
  }

  static constexpr std::size_t kMaxPerSend = 1 << 20;
  static constexpr std::uint64_t kSendsBeforeGrowing = 64;
  static constexpr std::uint32_t kMostRefusals = 2000;

  std::size_t limit_ = kMaxPerSend;
  std::uint64_t full_sends_ = 0;
  std::uint32_t unreleased_ = 0;
  std::uint32_t refusals_ = 0;
  bool copied_ = false;
};

// Copies small payloads, and splices large ones if the kernel grants a large enough pipe.
class AutoSender final : public SocketSender {
 public:
  explicit AutoSender(SocketWriter& writer) : SocketSender(writer), copier_(writer) {}

  void send(Outgoing outgoing) override {
    const std::uint64_t least = writer_.corked() ? kMinSpliceBytesInRun : kMinSpliceBytes;
    const bool large =
        outgoing.payload_bytes >= std::max(least, page_bytes() * (outgoing.parts.size() - 1));
    if (large && !std::exchange(tried_splicing_, true)) make_splicer();
    if (large && splicer_) return splicer_->send(outgoing);
    copier_.send(outgoing);
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts = splicer_ ? splicer_->facts() : Facts{};
    facts.merge(copier_.facts());
    return facts;
  }

 private:
  void make_splicer() {
    try {
      if (!splicer_.emplace(writer_).has_large_pipe()) splicer_.reset();
    } catch (const Error&) {
      return;  // The facts will name the method that was used.
    }
  }

  CopySender copier_;
  std::optional<SpliceSender> splicer_;
  bool tried_splicing_ = false;
};

}  // namespace

std::span<iovec> skip_bytes(std::span<iovec> parts, std::uint64_t bytes) {
  for (; !parts.empty() && bytes >= parts[0].iov_len; parts = parts.subspan(1))
    bytes -= parts[0].iov_len;
  if (!parts.empty())
    parts[0] = {static_cast<std::byte*>(parts[0].iov_base) + bytes, parts[0].iov_len - bytes};
  return parts;
}

std::unique_ptr<Region> allocate_outbox(const std::string& method, std::uint64_t bytes) {
  if (method == "sendfile") return std::make_unique<SharedRegion>(bytes);
  return std::make_unique<PrivateRegion>(bytes);
}

std::unique_ptr<Sender> make_sender(const std::string& method, SocketWriter& writer,
                                    const Region* outbox) {
  if (outbox == nullptr || method == "copy") return std::make_unique<CopySender>(writer);
  if (method == "zerocopy") return std::make_unique<ZeroCopySender>(writer);
  if (method == "splice") return std::make_unique<SpliceSender>(writer);
  if (method == "sendfile")
    return std::make_unique<FileSender>(writer, dynamic_cast<const SharedRegion&>(*outbox));
  return std::make_unique<AutoSender>(writer);
}

}  // namespace psbench::transport::tcp
