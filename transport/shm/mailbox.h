#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "psbench/transport/host_memory.h"
#include "psbench/transport/link.h"

namespace psbench::transport::shm {

/// Carries Messages between two processes on one host: a ring in shared memory for each direction.
/// An end that need not sleep makes no system call.
class Mailbox {
 public:
  /// The rest of a message's cache line. Inlining a small payload there saves a cache miss.
  using InlinePayload = std::array<std::byte, 32>;

  /// `socket` is a Unix socket to the peer, and `creates` is true at exactly one end.
  Mailbox(FileDescriptor socket, bool creates, Waiter& waiter);

  /// All of this thread's earlier writes are visible to the peer after its receive(). A payload
  /// that fits is inlined, unless `outbox` is null. The peer may sleep on until wake_receiver().
  void post(const Message& message, const std::byte* outbox);
  void wake_receiver();

  /// Waits for the next message, and also returns whether its payload was inlined. Meanwhile it
  /// keeps prefetching `likely_payload`, so that the cache misses on the two overlap.
  std::pair<Message, bool> receive(InlinePayload& inline_payload, const std::byte* likely_payload);
  /// Receives the messages that have arrived and continue the run, until it has `most`.
  void extend(Run& run, std::uint64_t most);
  /// Returns the next message without consuming it, if it has arrived.
  [[nodiscard]] std::optional<Message> peek() const;

  /// The socket may carry set-up data, but only before the first message. It also closes when the
  /// peer dies, which ends any wait.
  [[nodiscard]] const FileDescriptor& socket() const { return socket_; }

 private:
  struct Ring;
  struct Doorbell;

  template <class Ready>
  void await(Doorbell& bell, Ready ready);
  void free_slot();

  FileDescriptor socket_;
  Waiter& waiter_;
  Mapping rings_;
  Ring* out_;
  Ring* in_;
  std::uint64_t sent_ = 0;
  std::uint64_t send_limit_ = 0;
  std::uint64_t received_ = 0;
};

}  // namespace psbench::transport::shm
