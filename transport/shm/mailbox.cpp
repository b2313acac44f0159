#include "psbench/transport/shm/mailbox.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <cstring>

#include "psbench/transport/net/socket.h"

namespace psbench::transport::shm {
namespace {

constexpr std::uint64_t kSlots = 1024;
// Slots are handed back in batches, so that a blocked sender is woken once for many.
constexpr std::uint64_t kReturnEvery = kSlots / 2;

// Sizes are whole granules, so this bit of a slot's size is free.
constexpr std::uint64_t kInlinedBit = 1;

}  // namespace

// The sleeper sets the flag and then looks for work; the waker publishes work and then looks at
// the flag. All four accesses are sequentially consistent, so one of the two sees the other.
struct alignas(64) Mailbox::Doorbell {
  static constexpr std::uint32_t kAwake = 0;
  static constexpr std::uint32_t kOnFutex = 1;
  // Sleeping on the socket is slower, but a thread can wait for many sockets at once.
  static constexpr std::uint32_t kOnSocket = 2;

  std::atomic<std::uint32_t> sleeper;

  void ring(const FileDescriptor& socket) {
    if (sleeper.load() == kAwake) return;
    const std::uint32_t was = sleeper.exchange(kAwake);
    if (was == kOnFutex) ::syscall(SYS_futex, &sleeper, FUTEX_WAKE, 1, nullptr, nullptr, 0);
    // The send fails only if the peer already has unread wake-up bytes, or is gone.
    if (was == kOnSocket) ::send(socket.get(), "", 1, MSG_NOSIGNAL);
  }

  /// Both ways of sleeping return false if no wake-up came.
  bool nap_on_futex() {
    const timespec limit{.tv_nsec = std::chrono::nanoseconds(Waiter::kNap).count()};
    return ::syscall(SYS_futex, &sleeper, FUTEX_WAIT, kOnFutex, &limit, nullptr, 0) == 0 ||
           errno != ETIMEDOUT;
  }

  static bool nap_on_socket(const FileDescriptor& socket) {
    std::array<char, 256> rings;
    return poll_one(socket.get(), POLLIN, Waiter::kNap) &&
           ::recv(socket.get(), rings.data(), rings.size(), 0) > 0;
  }
};

// Its initial state is all zeros, which is what a new shared file holds.
struct Mailbox::Ring {
  // The sequence number shares a cache line with the message, so passing it moves one line.
  struct alignas(64) Slot {
    std::atomic<std::uint64_t> number;
    std::uint64_t tag;
    std::uint64_t offset;
    std::uint64_t size;
    union {
      std::int64_t displacement;
      InlinePayload inline_payload;  // Only a message without a displacement is inlined.
    };

    [[nodiscard]] bool inlined() const { return (size & kInlinedBit) != 0; }
    [[nodiscard]] Message message() const {
      return {tag, offset, size & ~kInlinedBit, inlined() ? 0 : displacement};
    }
  };
  static_assert(sizeof(Slot) == 64);

  std::array<Slot, kSlots> slots;
  alignas(64) std::atomic<std::uint64_t> returned;
  Doorbell for_receiver;
  Doorbell for_sender;
};

Mailbox::Mailbox(FileDescriptor socket, bool creates, Waiter& waiter)
    : socket_(std::move(socket)), waiter_(waiter) {
  const FileDescriptor file =
      creates ? make_shared_file(2 * sizeof(Ring)) : net::receive_file(socket_, waiter_);
  if (creates) net::send_file(socket_, file, waiter_);
  rings_ = Mapping(file, 2 * sizeof(Ring), true);
  auto* rings = reinterpret_cast<Ring*>(rings_.data());
  out_ = &rings[creates ? 0 : 1];
  in_ = &rings[creates ? 1 : 0];
  // Prefault the rings now, before anything is timed.
  for (Ring::Slot& slot : out_->slots) slot.number.store(0);
  for (const Ring::Slot& slot : in_->slots) static_cast<void>(slot.number.load());
}

template <class Ready>
void Mailbox::await(Doorbell& bell, Ready ready) {
  waiter_.until(ready, [&] {
    const bool shared = shares_thread();
    bell.sleeper.store(shared ? Doorbell::kOnSocket : Doorbell::kOnFutex);
    if (!ready() && !(shared ? Doorbell::nap_on_socket(socket_) : bell.nap_on_futex()) && !ready())
      net::check_peer_alive(socket_);
    bell.sleeper.store(Doorbell::kAwake);
  });
}

void Mailbox::post(const Message& message, const std::byte* outbox) {
  if (sent_ == send_limit_) {
    if (sent_ > 0) wake_receiver();
    await(out_->for_sender, [&] {
      send_limit_ = out_->returned.load() + kSlots;
      return sent_ < send_limit_;
    });
  }
  Ring::Slot& slot = out_->slots[sent_ % kSlots];
  const bool inlined = outbox != nullptr && message.size > 0 &&
                       message.size <= sizeof(InlinePayload) && message.displacement == 0;
  if (inlined) {
    std::memcpy(&slot.inline_payload, outbox + message.offset, message.size);
  } else {
    slot.displacement = message.displacement;
  }
  slot.tag = message.tag;
  slot.offset = message.offset;
  slot.size = message.size | (inlined ? kInlinedBit : 0);
  slot.number.store(++sent_, std::memory_order_release);
}

void Mailbox::wake_receiver() {
  // The peer's answer is fetched while the fence waits for this end's stores.
  __builtin_prefetch(&in_->slots[received_ % kSlots]);
  out_->slots[(sent_ - 1) % kSlots].number.store(sent_);  // This store is that fence.
  out_->for_receiver.ring(socket_);
}

std::pair<Message, bool> Mailbox::receive(InlinePayload& inline_payload,
                                          const std::byte* likely_payload) {
  const Ring::Slot& slot = in_->slots[received_ % kSlots];
  await(in_->for_receiver, [&] {
    if (likely_payload != nullptr) __builtin_prefetch(likely_payload);
    return slot.number.load() == received_ + 1;
  });
  const std::pair received(slot.message(), slot.inlined());
  if (slot.inlined()) inline_payload = slot.inline_payload;
  free_slot();
  return received;
}

void Mailbox::extend(Run& run, std::uint64_t most) {
  for (; run.count < most && peek() == run.at(run.count); ++run.count) free_slot();
}

void Mailbox::free_slot() {
  if (++received_ % kReturnEvery != 0) return;
  in_->returned.store(received_);
  in_->for_sender.ring(socket_);
}

std::optional<Message> Mailbox::peek() const {
  const Ring::Slot& slot = in_->slots[received_ % kSlots];
  return slot.number.load() == received_ + 1 ? std::optional(slot.message()) : std::nullopt;
}

}  // namespace psbench::transport::shm
