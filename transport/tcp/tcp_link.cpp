#include "psbench/transport/tcp/tcp_link.h"

#include <poll.h>

#include <algorithm>
#include <cstring>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/tcp/congestion.h"
#include "psbench/transport/tcp/senders.h"

namespace psbench::transport::tcp {
namespace {

// Read along with a header, so that a small message costs one system call.
constexpr std::uint64_t kReadAhead = 8 << 10;

class TcpLink final : public Link {
 public:
  TcpLink(const LinkSpec& spec, const Options& options, net::Dialer& dialer)
      : spec_(spec),
        method_(spec.outbox ? options.text("tcp.send") : "copy"),
        dialer_(dialer),
        staging_(options.number("tcp.staging").value_or(0) + sizeof(Message)) {}

  std::string address() override { return dialer_.address(spec_); }

  void connect(const std::string& peer_address) override {
    socket_ = dialer_.connect(spec_, peer_address);
    sender_ = make_sender(method_, socket_, spec_.max_payload, *spec_.waiter);
  }

  void send(const Message& message) override {
    check_bounds(message, spec_.outbox.size);
    sender_->send(message, {spec_.outbox.data() + message.offset, message.size});
  }

  Message receive() override {
    Message message;
    stage(sizeof message, sizeof message + kReadAhead);
    std::memcpy(&message, take(sizeof message).data(), sizeof message);
    if (spec_.inbox && message.size > 0) {
      check_bounds(message, spec_.inbox.size);
      land({spec_.inbox.data() + message.offset, message.size});
    } else {
      unborrowed_ = message.size;
    }
    return message;
  }

  std::span<const std::byte> borrow() override {
    stage(kGranule, unborrowed_ + sizeof(Message));
    const auto view =
        take(std::min<std::uint64_t>(staged_.size(), unborrowed_) / kGranule * kGranule);
    unborrowed_ -= view.size();
    return view;
  }

  void release() override {}
  void flush() override { sender_->flush(); }

  [[nodiscard]] Facts facts() const override {
    Facts facts = spec_.outbox ? sender_->facts() : Facts{};
    facts["tcp.congestion"] = congestion_control(socket_);
    facts["tcp.sndbuf"] = std::to_string(net::get_option(socket_, SOL_SOCKET, SO_SNDBUF));
    facts["tcp.rcvbuf"] = std::to_string(net::get_option(socket_, SOL_SOCKET, SO_RCVBUF));
    facts["tcp.family"] = net::Address::of_socket(socket_).family() == AF_INET6 ? "ipv6" : "ipv4";
    return facts;
  }

 private:
  std::uint64_t read_some(std::span<std::byte> buffer) {
    for (;;) {
      if (const auto received = net::receive_some(socket_, buffer); received > 0) return received;
      sender_->reap();
      spec_.waiter->until_polled(socket_.get(), POLLIN);
    }
  }

  // Has at least `least` bytes staged, reading no further than `most`. Reads always go to the
  // front of the buffer, which keeps it in cache.
  void stage(std::uint64_t least, std::uint64_t most) {
    if (staged_.size() >= least) return;
    const auto room =
        staging_.bytes().first(std::min<std::uint64_t>(most, staging_.bytes().size()));
    std::uint64_t filled = staged_.size();
    if (filled > 0) std::memmove(room.data(), staged_.data(), filled);
    while (filled < least) filled += read_some(room.subspan(filled));
    staged_ = room.first(filled);
  }

  std::span<const std::byte> take(std::uint64_t bytes) {
    const auto taken = staged_.first(bytes);
    staged_ = staged_.subspan(bytes);
    return taken;
  }

  void land(std::span<std::byte> place) {
    const auto early = take(std::min(staged_.size(), place.size()));
    std::memcpy(place.data(), early.data(), early.size());
    for (place = place.subspan(early.size()); !place.empty(); spec_.waiter->note_progress()) {
      place = place.subspan(read_some(place));
    }
  }

  LinkSpec spec_;
  std::string method_;
  net::Dialer& dialer_;
  FileDescriptor socket_;
  std::unique_ptr<Sender> sender_;
  Mapping staging_;
  std::span<const std::byte> staged_;
  std::uint64_t unborrowed_ = 0;
};

}  // namespace

std::unique_ptr<Link> make_link(const LinkSpec& spec, const Options& options, net::Dialer& dialer) {
  return std::make_unique<TcpLink>(spec, options, dialer);
}

}  // namespace psbench::transport::tcp
