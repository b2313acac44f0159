#pragma once

#include <array>
#include <cstdint>
#include <optional>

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

  /// All of this thread's earlier writes are visible to the peer after its receive(). Payloads that
  /// fit are inlined, unless `outbox` is null.
  void send(std::span<const Message> messages, const std::byte* outbox);
  Message receive(InlinePayload& inline_payload);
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
