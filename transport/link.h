#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "psbench/transport/message.h"
#include "psbench/transport/region.h"
#include "psbench/transport/waiter.h"

namespace psbench::transport {

/// What was really used or found, for the result file: "tcp.send" -> "splice".
using Facts = std::map<std::string, std::string>;

/// The fact that names any emulated hardware, so that no report presents it as real.
constexpr const char* kEmulatedFact = "emulated";

struct LinkSpec {
  std::uint64_t id = 0;  ///< It is the same at both ends, and unique in the run.
  bool listens = false;  ///< True at exactly one end.
  Window outbox;         ///< The source of outgoing payloads. It is empty if this end sends none.
  /// The destination of incoming payloads. Each is written at its destination(), at any time after
  /// the peer's send(). The inbox is empty if this end borrows payloads instead.
  Window inbox;
  std::uint64_t incoming_extent = 0;  ///< The size of the peer's outbox.
  std::uint64_t max_payload = 0;      ///< The largest payload in bytes, the same at both ends.
  Waiter* waiter = nullptr;
};

/// A reliable, ordered, two-way connection between two tasks, used by one thread at a time. It only
/// moves bytes, and never reduces them. It need only make progress during its calls. Buffering is
/// finite, so the ends take turns: one sends while the other receives, except as
/// Traits::duplex_bytes allows. The first six operations are required, and the rest have defaults.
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

  /// Acts as send() for each message of a run with payloads. Each is still a send, write or system
  /// call of its own, but the peer need only be told of the run once. With `more`, further messages
  /// follow at once, and the last bytes may be held back for them. `waiter` is the link's own.
  virtual void send_run(const Run& run, bool more, Waiter& waiter) {
    for_each_message(run, waiter, [&](std::uint64_t index) {
      const Message message = run.at(index);
      send_batch({&message, 1}, more || index + 1 < run.count);
    });
  }

  /// Acts as receive() for one to `most` messages that form a run, however they were sent. A
  /// borrowed view may span several of their payloads.
  virtual Run receive_run(std::uint64_t /*most*/) { return {receive()}; }

  /// Acts as send() for each message, all of which have payloads, but at the cost of one system
  /// call or doorbell. `more` is as for send_run().
  virtual void send_batch(std::span<const Message> messages, bool /*more*/) {
    note_unbatched();
    for (const Message& message : messages) send(message);
  }
  /// Whether send_batch() has had to send messages one at a time.
  [[nodiscard]] bool sent_unbatched() const { return unbatched_; }

  /// Whether this end writes a run straight into the peer's inbox, and tells the peer only once all
  /// of it is there. Call it after connect().
  [[nodiscard]] virtual bool writes_one_sided() const { return false; }

  /// Drives progress while the caller waits for something else. It returns once done() is true, or
  /// sooner if nothing more needs this end. A cooperative link must override it if what it has sent
  /// may need further calls before it arrives.
  virtual void progress_until(const std::function<bool()>& /*done*/) {}

  /// Returns once the peer can receive all that was sent without further calls at this end.
  /// It may wait for the peer to receive it and flush, so both ends call it after a burst.
  virtual void flush() {}

  [[nodiscard]] virtual Facts facts() const { return {}; }

  /// Totals so far, under keys such as "mine/retries". A name that begins with "min_" is a gauge.
  /// psbench reads them before and after each timed part, while the link is idle, and adds the
  /// increase to its host's `counters`.
  [[nodiscard]] virtual std::map<std::string, double> counters() const { return {}; }

 protected:
  /// An override of send_batch() calls this if it needs a call for each message after all.
  void note_unbatched() { unbatched_ = true; }

 private:
  bool unbatched_ = false;
};

}  // namespace psbench::transport
