#include "psbench/transport/tcp/tcp_link.h"

#include <poll.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/net/route.h"
#include "psbench/transport/tcp/congestion.h"
#include "psbench/transport/tcp/senders.h"
#include "psbench/transport/traits.h"

namespace psbench::transport::tcp {
namespace {

// Up to this much is read together with a header, so that a small message costs one system call.
constexpr std::uint64_t kReadAhead = 8 << 10;
// Below this size, the kernel's scatter into place costs more than one extra copy.
constexpr std::uint64_t kMinScatteredBytes = 1 << 10;

// Messages that differ only in their offsets share a batch header. Its size field has this bit set,
// and its offset field holds the number of messages. Their offsets follow, then their payloads.
constexpr std::uint64_t kBatchBit = 1;
constexpr std::size_t kMaxBatchMessages = 1024;

void append(std::vector<iovec>& parts, std::size_t first, std::span<const std::byte> bytes) {
  const bool adjoins =
      parts.size() > first &&
      static_cast<std::byte*>(parts.back().iov_base) + parts.back().iov_len == bytes.data();
  if (adjoins) {
    parts.back().iov_len += bytes.size();
  } else if (!bytes.empty()) {
    parts.push_back(as_iovec(bytes));
  }
}

class TcpLink final : public Link, public BatchSender {
 public:
  TcpLink(const LinkSpec& spec, const Settings& settings, net::Dialer& dialer)
      : spec_(spec),
        settings_(settings),
        method_(spec.outbox ? settings.options.text("tcp.send") : "copy"),
        dialer_(dialer),
        staging_(settings.options.number("tcp.staging").value_or(0) + sizeof(Message)) {}

  std::string address() override { return dialer_.address(spec_); }

  void connect(const std::string& peer_address) override {
    socket_ = dialer_.connect(spec_, peer_address);
    if (!settings_.one_host) interface_ = net::interface_of(socket_);
    if (settings_.interface_chosen) net::check_leaves_by(settings_.interface, interface_);
    sender_ = make_sender(method_, socket_, *spec_.waiter);
  }

  void send(const Message& message) override { send_under_one_header({&message, 1}, false); }

  void send_batch(std::span<const Message> messages, bool more) override {
    while (!messages.empty()) {
      std::size_t alike = 1;
      while (alike < std::min(messages.size(), kMaxBatchMessages) &&
             messages[alike].tag == messages[0].tag && messages[alike].size == messages[0].size)
        ++alike;
      send_under_one_header(messages.first(alike), more || alike < messages.size());
      messages = messages.subspan(alike);
    }
  }

  Message receive() override {
    if (delivered_ == offsets_.size()) {
      Message message;
      stage(sizeof message, sizeof message + kReadAhead);
      std::memcpy(&message, take(sizeof message).data(), sizeof message);
      if ((message.size & kBatchBit) == 0) {
        take_payloads(message.size, {&message.offset, 1});
        return message;
      }
      receive_batch(message);
    }
    if (!spec_.inbox) unborrowed_ = batched_.size;
    return {batched_.tag, offsets_[delivered_++], batched_.size};
  }

  std::span<const std::byte> borrow() override {
    stage(kGranule, unborrowed_ + (offsets_.size() - delivered_) * batched_.size + sizeof(Message));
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
    if (!interface_.empty()) facts[kInterfaceFact] = interface_;
    return facts;
  }

 private:
  void send_under_one_header(std::span<const Message> messages, bool more) {
    const Message& first = messages.front();
    parts_.assign(1, as_iovec(std::as_bytes(messages)));
    if (messages.size() > 1) {
      header_ = {first.tag, messages.size(), first.size | kBatchBit};
      for (const Message& message : messages) header_.push_back(message.offset);
      parts_[0] = as_iovec(std::as_bytes(std::span(header_)));
    }
    for (const Message& message : messages) {
      check_bounds(message, spec_.outbox.size);
      append(parts_, 1, {spec_.outbox.data() + message.offset, message.size});
    }
    sender_->send({parts_, messages.size() * first.size, more});
  }

  void receive_batch(const Message& header) {
    if (header.offset == 0 || header.offset > kMaxBatchMessages)
      throw Error("the peer sent a batch of an impossible length");
    batched_ = {.tag = header.tag, .size = header.size & ~kBatchBit};
    offsets_.resize(header.offset);
    delivered_ = 0;
    parts_.assign(1, as_iovec(std::as_bytes(std::span(offsets_))));
    read_into(parts_, true);
    take_payloads(batched_.size, offsets_);
  }

  void take_payloads(std::uint64_t size, std::span<const std::uint64_t> offsets) {
    if (size > 0)
      small_payloads_ = size * offsets.size() <= kLargestStaged || size < kMinScatteredBytes;
    if (!spec_.inbox || size == 0) {
      unborrowed_ = size;
      return;
    }
    parts_.clear();
    for (const std::uint64_t offset : offsets) {
      check_bounds({.offset = offset, .size = size}, spec_.inbox.size);
      append(parts_, 0, {spec_.inbox.data() + offset, size});
    }
    read_into(parts_, small_payloads_);
  }

  template <class Place>
  std::uint64_t read_some(Place place) {
    for (;;) {
      if (const auto received = net::receive_some(socket_, place); received > 0) return received;
      sender_->reap();
      spec_.waiter->until_polled(socket_.get(), POLLIN);
    }
  }

  // Buffers at least `least` bytes, reading no further than `most`. Reads always go to the front of
  // the staging buffer, which keeps it in cache.
  void stage(std::uint64_t least, std::uint64_t most) {
    if (staged_.size() >= least) return;
    if (small_payloads_) most = UINT64_MAX;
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

  void read_into(std::span<iovec> places, bool by_staging) {
    while (!places.empty()) {
      if (by_staging) stage(1, places[0].iov_len + kReadAhead);
      if (staged_.empty()) {
        places = skip_bytes(places, read_some(places));
        spec_.waiter->note_progress();
      } else {
        const auto early = take(std::min(staged_.size(), places[0].iov_len));
        std::memcpy(places[0].iov_base, early.data(), early.size());
        places = skip_bytes(places, early.size());
      }
    }
  }

  LinkSpec spec_;
  const Settings& settings_;
  std::string interface_;
  std::string method_;
  net::Dialer& dialer_;
  FileDescriptor socket_;
  std::unique_ptr<Sender> sender_;
  Mapping staging_;
  std::span<const std::byte> staged_;
  bool small_payloads_ = false;  // The last payloads were small, so reads fill the buffer.
  std::uint64_t unborrowed_ = 0;
  std::vector<std::uint64_t> header_;
  std::vector<iovec> parts_;
  Message batched_;  // The tag and size that the incoming batch's messages share.
  std::vector<std::uint64_t> offsets_;  // The offsets of the incoming batch's messages.
  std::size_t delivered_ = 0;           // How many of those messages receive() has returned.
};

}  // namespace

std::unique_ptr<Link> make_link(const LinkSpec& spec, const Settings& settings,
                                net::Dialer& dialer) {
  return std::make_unique<TcpLink>(spec, settings, dialer);
}

}  // namespace psbench::transport::tcp
