#include "psbench/transport/tcp/senders.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/errqueue.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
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
// In a run, sendfile() pays sooner, since the socket is corked only once.
constexpr std::uint64_t kMinSendfileBytesInRun = 16 << 10;
// From this size, splice()'s further system calls cost less than sendfile()'s look-up of each page.
constexpr std::uint64_t kMaxSendfileBytes = 512 << 10;
// The largest pipe that an unprivileged process gets by default (fs.pipe-max-size).
constexpr int kPipeBytes = 1 << 20;

// Up to this size, copying payloads into one buffer costs less than the kernel's scatter-gather.
constexpr std::uint64_t kLargestPacked = 1 << 10;
constexpr std::uint64_t kOnePage = 4096;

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
  SocketSender(const FileDescriptor& socket, Waiter& waiter) : socket_(socket), waiter_(waiter) {}

 protected:
  // Sends the header, and returns the remaining parts, which are the payloads.
  std::span<iovec> send_header(const Outgoing& outgoing) {
    net::send_all(socket_, bytes_of(outgoing.parts.front()), waiter_,
                  outgoing.payload_bytes > 0 ? MSG_MORE : 0);
    return outgoing.parts.subspan(1);
  }

  // After each attempt to send, notes the progress, or waits for room if nothing was sent.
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

  void send(Outgoing outgoing) override {
    const int flags = outgoing.more ? MSG_MORE : 0;
    std::span<iovec> parts = outgoing.parts;
    if (parts.size() == 2 && parts[0].iov_len == 0)
      return net::send_all(socket_, bytes_of(parts[1]), waiter_, flags);
    if (outgoing.payload_bytes <= kLargestPacked * (parts.size() - 1)) return pack(parts, flags);
    while (!parts.empty()) {
      const msghdr all{.msg_iov = parts.data(), .msg_iovlen = up_to_iov_max(parts).size()};
      const auto sent =
          net::bytes_moved(::sendmsg(socket_.get(), &all, flags | MSG_NOSIGNAL), "sendmsg");
      note_or_wait(sent);
      parts = skip_bytes(parts, sent);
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
    net::send_all(socket_, packed_, waiter_, flags);
  }

  std::vector<std::byte> packed_;
  bool packed_several_ = false;
};

// Splices the payload's pages into the socket through a pipe, so this end copies nothing.
class SpliceSender final : public SocketSender {
 public:
  SpliceSender(const FileDescriptor& socket, Waiter& waiter) : SocketSender(socket, waiter) {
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
        const auto sent = net::bytes_moved(
            ::splice(pipe_out_.get(), nullptr, socket_.get(), nullptr, piped, flags), "splice");
        note_or_wait(sent);
        piped -= sent;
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
  FileSender(const FileDescriptor& socket, const SharedRegion& outbox, Waiter& waiter)
      : SocketSender(socket, waiter), outbox_(outbox) {
    if (off_t start = 0; ::sendfile(socket_.get(), outbox_.file().get(), &start, 0) != 0) {
      throw Unavailable(
          fmt::format("sendfile is refused here ({}); use tcp.send=copy", errno_text()));
    }
    ignore_broken_pipes();
  }

  void send(Outgoing outgoing) override {
    for (const iovec& part : send_header(outgoing)) {
      off_t offset = static_cast<std::byte*>(part.iov_base) - outbox_.bytes().data();
      for (std::uint64_t left = part.iov_len; left > 0;) {
        set_corked(true);
        const auto sent = net::bytes_moved(
            ::sendfile(socket_.get(), outbox_.file().get(), &offset, left), "sendfile");
        if (sent == 0) set_corked(false);  // A send buffer may be smaller than one segment.
        note_or_wait(sent);
        left -= sent;
      }
    }
    if (!outgoing.more) set_corked(false);
  }

  // sendfile() has no MSG_MORE, and without the cork each call would end in a short segment.
  void set_corked(bool corked) {
    if (std::exchange(corked_, corked) != corked)
      net::set_option(socket_, IPPROTO_TCP, TCP_CORK, corked ? 1 : 0, "TCP_CORK");
  }
  [[nodiscard]] bool corked() const { return corked_; }
  [[nodiscard]] bool gathers() const override { return false; }

  [[nodiscard]] Facts facts() const override { return {{"tcp.send", "sendfile"}}; }

 private:
  const SharedRegion& outbox_;
  bool corked_ = false;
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

  void send(Outgoing outgoing) override {
    reap();
    for (std::span<iovec> parts = send_header(outgoing); !parts.empty();) {
      const ssize_t result = send_some(up_to_iov_max(parts));
      if (result < 0 && errno == ENOBUFS) {
        make_room();
        continue;
      }
      const auto sent = net::bytes_moved(result, "send");
      if (sent > 0) ++unreleased_;
      // The memlock limit is shared with the user's other sockets, so it may have room again.
      if (sent > limit_ / 2 && limit_ < kMaxPerSend && ++full_sends_ % kSendsBeforeGrowing == 0)
        limit_ *= 2;
      note_or_wait(sent);
      reap();
      parts = skip_bytes(parts, sent);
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
  // Sends at most limit_ bytes.
  ssize_t send_some(std::span<iovec> parts) {
    iovec head{parts[0].iov_base, std::min(parts[0].iov_len, limit_)};
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < parts.size() && bytes + parts[count].iov_len <= limit_;)
      bytes += parts[count++].iov_len;
    const msghdr some{.msg_iov = count > 0 ? parts.data() : &head,
                      .msg_iovlen = std::max<std::size_t>(count, 1)};
    return ::sendmsg(socket_.get(), &some, MSG_ZEROCOPY | MSG_NOSIGNAL);
  }

  void await_release() {
    const std::uint32_t before = unreleased_;
    waiter_.until_polled(socket_.get(), 0);
    reap();
    if (unreleased_ == before) net::check_peer_alive(socket_);
  }

  // Handles ENOBUFS. Pages in flight count against the user's memlock limit.
  void make_room() {
    if (unreleased_ > 0) {
      await_release();
    } else if (limit_ > kOnePage) {
      limit_ /= 2;
    } else {
      throw Error("MSG_ZEROCOPY cannot pin a page; raise `ulimit -l` or use tcp.send=splice");
    }
  }

  static constexpr std::size_t kMaxPerSend = 1 << 20;
  static constexpr std::uint64_t kSendsBeforeGrowing = 64;

  std::size_t limit_ = kMaxPerSend;
  std::uint64_t full_sends_ = 0;
  std::uint32_t unreleased_ = 0;
  bool copied_ = false;
};

// Copies small payloads, and lends the pages of large ones: by sendfile() if the outbox is a file
// and they are contiguous, and otherwise by splicing, if the kernel grants a large enough pipe.
class AutoSender final : public SocketSender {
 public:
  AutoSender(const FileDescriptor& socket, const SharedRegion* file, Waiter& waiter)
      : SocketSender(socket, waiter), copier_(socket, waiter) {
    if (file != nullptr) try_to_make(file_sender_, socket_, *file, waiter_);
  }

  void send(Outgoing outgoing) override {
    if (file_sender_ && outgoing.parts.size() == 2 && outgoing.payload_bytes < kMaxSendfileBytes) {
      const bool in_run = outgoing.more || file_sender_->corked();
      if (outgoing.payload_bytes >= (in_run ? kMinSendfileBytesInRun : kMinSpliceBytes)) {
        sent_file_ = true;
        return file_sender_->send(outgoing);
      }
    }
    if (file_sender_) file_sender_->set_corked(false);
    const bool large =
        outgoing.payload_bytes >= std::max(kMinSpliceBytes, kOnePage * (outgoing.parts.size() - 1));
    if (large && !std::exchange(tried_splicing_, true)) {
      try_to_make(splicer_, socket_, waiter_);
      if (splicer_ && !splicer_->has_large_pipe()) splicer_.reset();
    }
    if (large && splicer_) return splicer_->send(outgoing);
    copier_.send(outgoing);
  }

  [[nodiscard]] Facts facts() const override {
    Facts facts = splicer_ ? splicer_->facts() : Facts{};
    if (sent_file_) facts["tcp.send"] = splicer_ ? "sendfile,splice" : "sendfile";
    facts.merge(copier_.facts());
    return facts;
  }

 private:
  template <class Method, class... Arguments>
  static void try_to_make(std::optional<Method>& sender, Arguments&... arguments) {
    try {
      sender.emplace(arguments...);
    } catch (const Error&) {
      return;  // The facts will name the method that was used.
    }
  }

  CopySender copier_;
  std::optional<FileSender> file_sender_;
  std::optional<SpliceSender> splicer_;
  bool sent_file_ = false;
  bool tried_splicing_ = false;
};

// Without huge pages, a file would be slower to send and to add to than private memory is.
bool files_get_huge_pages() {
  static const bool granted = [] {
    // A file that outgrows `ulimit -f` ends the process.
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return false;
    try {
      return SharedRegion(kHugePageBytes).may_have_huge_pages();
    } catch (const Error&) {
      return false;
    }
  }();
  return granted;
}

}  // namespace

std::span<iovec> skip_bytes(std::span<iovec> parts, std::uint64_t bytes) {
  for (; !parts.empty() && bytes >= parts[0].iov_len; parts = parts.subspan(1))
    bytes -= parts[0].iov_len;
  if (!parts.empty())
    parts[0] = {static_cast<std::byte*>(parts[0].iov_base) + bytes, parts[0].iov_len - bytes};
  return parts;
}

std::unique_ptr<Region> allocate_outbox(const std::string& method, std::uint64_t bytes,
                                        std::uint64_t max_payload) {
  // A file gets all of its pages within one call, which must not look like a stall.
  constexpr std::uint64_t kLargestFile = 1 << 30;
  const bool suits_sendfile = bytes >= kHugePageBytes && bytes <= kLargestFile &&
                              max_payload >= kMinSendfileBytesInRun &&
                              max_payload < kMaxSendfileBytes;
  if (method == "sendfile" || (method == "auto" && suits_sendfile && files_get_huge_pages()))
    return std::make_unique<SharedRegion>(bytes);
  return std::make_unique<PrivateRegion>(bytes);
}

std::unique_ptr<Sender> make_sender(const std::string& method, const FileDescriptor& socket,
                                    const Region* outbox, Waiter& waiter) {
  if (outbox == nullptr || method == "copy") return std::make_unique<CopySender>(socket, waiter);
  if (method == "zerocopy") return std::make_unique<ZeroCopySender>(socket, waiter);
  if (method == "splice") return std::make_unique<SpliceSender>(socket, waiter);
  if (method == "sendfile")
    return std::make_unique<FileSender>(socket, dynamic_cast<const SharedRegion&>(*outbox), waiter);
  return std::make_unique<AutoSender>(socket, dynamic_cast<const SharedRegion*>(outbox), waiter);
}

}  // namespace psbench::transport::tcp
