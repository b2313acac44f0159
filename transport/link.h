#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "psbench/transport/region.h"
#include "psbench/transport/waiter.h"

namespace psbench::transport {

/// What was really used or found, for the result file: "tcp.send" -> "splice".
using Facts = std::map<std::string, std::string>;

/// The fact that names any emulated hardware, so that no report presents it as real.
constexpr const char* kEmulatedFact = "emulated";

/// Offsets, sizes and borrowed views are multiples of this, so no element is ever split.
constexpr std::uint64_t kGranule = 4;

/// A tag, and a payload of `size` bytes (perhaps none) from `offset` in the sender's outbox.
struct Message {
  std::uint64_t tag = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  bool operator==(const Message&) const = default;
};

struct LinkSpec {
  std::uint64_t id = 0;  ///< It is the same at both ends, and unique in the run.
  bool listens = false;  ///< True at exactly one end.
  Window outbox;         ///< The source of outgoing payloads. It is empty if this end sends none.
  /// The destination of incoming payloads. Each is written at its offset, at any time after the
  /// peer's send(). The inbox is empty if this end borrows payloads instead.
  Window inbox;
  std::uint64_t incoming_extent = 0;  ///< The size of the peer's outbox.
  std::uint64_t max_payload = 0;      ///< The largest payload in bytes, the same at both ends.
  Waiter* waiter = nullptr;
};

/// A reliable, ordered, two-way connection between two tasks, used by one thread at a time. It only
/// moves bytes, and never reduces them. It need only make progress during its calls. Buffering is
/// finite, so the ends take turns: one sends while the other receives, except as
/// Traits::duplex_bytes allows.
///
/// GPU memory is ordered by the calling thread's stream: payloads and views are ready for work
/// queued there, and the caller synchronises that stream before it sends or replies.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  /// The destructor must not wait indefinitely for the peer, which may be dead.
  virtual ~Link() = default;

  /// Opaque bytes for the peer's connect().
  [[nodiscard]] virtual std::string address() = 0;

  /// Both ends call this concurrently, once. All sharing and registration is done when it returns.
  virtual void connect(const std::string& peer_address) = 0;

  /// Starts sending a message. The payload may be read until the peer has consumed it, which only a
  /// reply proves: bytes that change before then may arrive old or new.
  virtual void send(const Message& message) = 0;

  /// Waits for the next message. With an inbox, its payload is there on return. Without one,
  /// the caller must borrow and release the whole payload before any other call.
  virtual Message receive() = 0;

  /// Lends the next part of the payload, never empty, in memory of the endpoint's kind.
  virtual std::span<const std::byte> borrow() = 0;

  /// Gives back the borrowed view. For GPU memory, work already queued on it may still be running.
  virtual void release() = 0;

  /// Returns once the peer can receive all that was sent without further calls at this end.
  /// It may wait for the peer to receive it and flush, so both ends call it after a burst.
  virtual void flush() {}

  [[nodiscard]] virtual Facts facts() const { return {}; }
};

/// Throws unless the payload lies within `limit` bytes. Receivers call it before they use an
/// offset that came from the peer.
inline void check_bounds(const Message& message, std::uint64_t limit) {
  if (message.size == 0 || (message.size <= limit && message.offset <= limit - message.size)) {
    return;
  }
  throw Error("a payload of " + std::to_string(message.size) + " bytes at offset " +
              std::to_string(message.offset) + " lies outside the link's " + std::to_string(limit) +
              " bytes");
}

}  // namespace psbench::transport
