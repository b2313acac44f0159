#include "psbench/transport/tcp/tcp_link.h"

#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <bit>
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
// Below this size, the cork's two system calls cost more than the short segments that it saves.
constexpr std::uint64_t kMinCorkedBytes = 256 << 10;

// A header is a Run. If its count has this bit set, the payloads are scattered, and a list of their
// offsets comes between the header and them.
constexpr std::uint64_t kScatteredBit = 1ULL << 63;
// With this bit too, their displacements differ, and a list of those follows the offsets.
constexpr std::uint64_t kDisplacedBit = 1ULL << 62;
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

class TcpLink final : public Link {
 public:
  TcpLink(const LinkSpec& spec, const Settings& settings, net::Dialer& dialer)
      : spec_(spec),
        settings_(settings),
        dialer_(dialer),
        staging_(staging_bytes(settings.options, settings.cache_bytes) + sizeof(Run)) {}

  std::string address() override { return dialer_.address(spec_); }

  void connect(const std::string& peer_address) override {
    socket_ = dialer_.connect(spec_, peer_address);
    if (const auto tos = settings_.options.number("tcp.tos"))
      set_traffic_class(static_cast<int>(*tos));
    if (!settings_.one_host) interface_ = net::interface_of(socket_);
    if (settings_.interface_chosen) net::check_leaves_by(settings_.interface, interface_);
    sender_ = make_sender(settings_.options.text("tcp.send"), writer_, spec_.outbox.region);
  }

  void send(const Message& message) override { send_in_one_call({message}, false); }

  void send_run(const Run& run, bool more, Waiter& waiter) override {
    check_source(run, spec_.outbox.size);
    const std::byte* payloads = spec_.outbox.data() + run.first.offset;
    const std::uint64_t size = run.first.size;
    for_each_message(run, waiter, [&](std::uint64_t index) {
      std::array parts{index == 0 ? as_iovec(std::as_bytes(std::span(&run, 1))) : iovec{},
                       as_iovec({payloads + index * size, size})};
      write({parts, size, more || index + 1 < run.count}, run.bytes());
    });
  }

  void send_batch(std::span<const Message> messages, bool more) override {
    while (!messages.empty()) {
      const Message& first = messages.front();
      std::size_t alike = 1;
      while (alike < std::min(messages.size(), kMaxBatchMessages) &&
             messages[alike].tag == first.tag && messages[alike].size == first.size)
        ++alike;
      const bool followed = more || alike < messages.size();
      if (const Run run = leading_run(messages.first(alike)); run.count == alike) {
        send_in_one_call(run, followed);
      } else {
        send_scattered(messages.first(alike), followed);
      }
      messages = messages.subspan(alike);
    }
  }

  Message receive() override { return receive_run(1).first; }

  Run receive_run(std::uint64_t most) override {
    if (unreturned_.count == 0) receive_header();
    const bool scattered = !offsets_.empty();
    if (scattered) unreturned_.first = scattered_message(offsets_.size() - unreturned_.count);
    const Run run = unreturned_.take(scattered ? 1 : most);
    if (!spec_.inbox) {
      unborrowed_ = run.bytes();
    } else if (!scattered && run.first.size > 0) {
      check_destination(run, spec_.inbox.size);
      iovec place = as_iovec({spec_.inbox.data() + run.first.destination(), run.bytes()});
      read_into({&place, 1}, small_payloads_);
    }
    return run;
  }

  std::span<const std::byte> borrow() override {
    stage(kGranule, unborrowed_ + unreturned_.bytes() + sizeof(Run));
    const auto view =
        take(std::min<std::uint64_t>(staged_.size(), unborrowed_) / kGranule * kGranule);
    unborrowed_ -= view.size();
    return view;
  }

  void release() override {}
  void flush() override { sender_->flush(); }

  [[nodiscard]] Facts facts() const override {
    Facts facts = spec_.outbox ? sender_->facts() : Facts{};
    if (spec_.incoming_extent > 0 && !spec_.inbox)
      facts["tcp.staging"] = std::to_string(staging_.bytes().size() - sizeof(Run));
    facts["tcp.congestion"] = congestion_control(socket_);
    facts["tcp.sndbuf"] = std::to_string(net::get_option(socket_, SOL_SOCKET, SO_SNDBUF));
    facts["tcp.rcvbuf"] = std::to_string(net::get_option(socket_, SOL_SOCKET, SO_RCVBUF));
    facts["tcp.family"] = net::Address::of_socket(socket_).family() == AF_INET6 ? "ipv6" : "ipv4";
    if (!interface_.empty()) facts[kInterfaceFact] = interface_;
    return facts;
  }

 private:
  // IP_TOS also sets the priority by which a qdisc such as pfifo_fast queues, so IPv6 needs it too.
  // An accepted socket need not inherit that priority, and so each end sets it once connected.
  void set_traffic_class(int tos) {
    net::set_option(socket_, IPPROTO_IP, IP_TOS, tos, "IP_TOS");
    if (net::Address::of_socket(socket_).family() == AF_INET6)
      net::set_option(socket_, IPPROTO_IPV6, IPV6_TCLASS, tos, "IPV6_TCLASS");
  }

  // `burst` is the size of the run or batch of which this is a part.
  void write(const Outgoing& outgoing, std::uint64_t burst) {
    if (burst >= kMinCorkedBytes && may_cork_) writer_.cork();
    sender_->send(outgoing);
    if (!outgoing.more) writer_.uncork();
  }

  void send_in_one_call(const Run& run, bool more) {
    check_source(run, spec_.outbox.size);
    parts_.assign(1, as_iovec(std::as_bytes(std::span(&run, 1))));
    append(parts_, 1, {spec_.outbox.data() + run.first.offset, run.bytes()});
    write({parts_, run.bytes(), more}, run.bytes());
  }

  void send_scattered(std::span<const Message> messages, bool more) {
    if (!sender_->gathers()) note_unbatched();
    const bool displaced = std::ranges::any_of(messages, [&](const Message& message) {
      return message.displacement != messages.front().displacement;
    });
    const Run header{messages.front(),
                     messages.size() | kScatteredBit | (displaced ? kDisplacedBit : 0)};
    header_.resize(sizeof header / sizeof header_[0]);
    std::memcpy(header_.data(), &header, sizeof header);
    for (const Message& message : messages) header_.push_back(message.offset);
    for (const Message& message : messages.first(displaced ? messages.size() : 0))
      header_.push_back(message.displacement);
    parts_.assign(1, as_iovec(std::as_bytes(std::span(header_))));
    for (const Message& message : messages) {
      check_bounds(message, spec_.outbox.size);
      append(parts_, 1, {spec_.outbox.data() + message.offset, message.size});
    }
    const std::uint64_t bytes = messages.size() * header.first.size;
    write({parts_, bytes, more}, bytes);
  }

  void receive_header() {
    stage(sizeof(Run), sizeof(Run) + kReadAhead);
    std::memcpy(&unreturned_, take(sizeof(Run)).data(), sizeof(Run));
    const bool scattered = (unreturned_.count & kScatteredBit) != 0;
    const bool displaced = scattered && (unreturned_.count & kDisplacedBit) != 0;
    if (scattered) unreturned_.count &= ~(kScatteredBit | kDisplacedBit);
    const std::uint64_t size = unreturned_.first.size;
    if (unreturned_.count == 0 || size > spec_.max_payload ||
        (scattered && unreturned_.count > kMaxBatchMessages))
      throw Error("a header from the peer is damaged, or bytes before it were lost or repeated");
    if (size > 0)
      small_payloads_ =
          unreturned_.bytes() <= kLargestStaged || (scattered && size < kMinScatteredBytes);
    offsets_.resize(scattered ? unreturned_.count : 0);
    displacements_.resize(displaced ? unreturned_.count : 0);
    if (scattered) receive_scattered();
  }

  [[nodiscard]] Message scattered_message(std::size_t index) const {
    Message message = unreturned_.first;
    message.offset = offsets_[index];
    if (!displacements_.empty()) message.displacement = displacements_[index];
    return message;
  }

  // With an inbox, the whole batch lands at once.
  void receive_scattered() {
    parts_.assign(1, as_iovec(std::as_bytes(std::span(offsets_))));
    append(parts_, 1, std::as_bytes(std::span(displacements_)));
    read_into(parts_, true);
    if (!spec_.inbox) return;
    parts_.clear();
    for (std::size_t index = 0; index < offsets_.size(); ++index) {
      const Message message = scattered_message(index);
      check_destination({message}, spec_.inbox.size);
      append(parts_, 0, {spec_.inbox.data() + message.destination(), message.size});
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
  net::Dialer& dialer_;
  FileDescriptor socket_;
  SocketWriter writer_{socket_, *spec_.waiter};
  // In a small send buffer, a cork leaves a lone segment in flight, whose ACK the peer then delays.
  bool may_cork_ = settings_.options.number("tcp.sndbuf").value_or(UINT64_MAX) >= kMinCorkedBytes;
  std::unique_ptr<Sender> sender_;
  Mapping staging_;
  std::span<const std::byte> staged_;
  bool small_payloads_ = false;  // The last payloads were small, so reads fill the buffer.
  std::uint64_t unborrowed_ = 0;
  std::vector<std::uint64_t> header_;
  std::vector<iovec> parts_;
  Run unreturned_{.count = 0};  // The latest header's messages that are still to be received.
  // These lists cover all of its messages, if the header had them.
  std::vector<std::uint64_t> offsets_;
  std::vector<std::int64_t> displacements_;
};

}  // namespace

std::uint64_t staging_bytes(const Options& options, std::uint64_t cache_bytes) {
  // A smaller buffer costs more in system calls than it saves, and a larger one saves nothing.
  constexpr std::uint64_t kLeast = 128 << 10;
  constexpr std::uint64_t kMost = 512 << 10;
  // The socket's pages, the augend and the sum pass through the same cache.
  const std::uint64_t share = cache_bytes == 0 ? kMost : std::bit_floor(cache_bytes / 4);
  return options.number("tcp.staging").value_or(std::clamp(share, kLeast, kMost));
}

std::unique_ptr<Link> make_link(const LinkSpec& spec, const Settings& settings,
                                net::Dialer& dialer) {
  return std::make_unique<TcpLink>(spec, settings, dialer);
}

}  // namespace psbench::transport::tcp
