#pragma once

#include <sys/uio.h>

#include <memory>
#include <span>
#include <string>

#include "psbench/transport/link.h"
#include "psbench/transport/tcp/socket_writer.h"

namespace psbench::transport::tcp {

inline iovec as_iovec(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

/// Returns the parts that remain after `bytes` bytes. It may modify the first of them.
std::span<iovec> skip_bytes(std::span<iovec> parts, std::uint64_t bytes);

/// A header and its payloads.
struct Outgoing {
  /// The header comes first, and is empty within a run. A sender may modify the parts.
  std::span<iovec> parts;
  std::uint64_t payload_bytes = 0;
  bool more = false;  ///< Whether the last bytes may wait for the next send, as with MSG_MORE.
};

/// One method of writing to a socket, as chosen by `tcp.send`.
class Sender {
 public:
  virtual ~Sender() = default;
  /// It may cork the socket, which the caller uncorks after the last send of a transfer.
  virtual void send(Outgoing outgoing) = 0;
  /// Whether scattered payloads take one system call.
  [[nodiscard]] virtual bool gathers() const { return true; }
  /// Clears the socket's error queue, which would otherwise end every poll() at once.
  virtual void reap() {}
  virtual void flush() {}
  [[nodiscard]] virtual Facts facts() const = 0;
};

/// Allocates an outbox that suits the method, since sendfile() needs it to be a file.
std::unique_ptr<Region> allocate_outbox(const std::string& method, std::uint64_t bytes);

/// The writer and the outbox must outlive the sender. Throws Unavailable if the kernel
/// refuses a method that was asked for by name.
std::unique_ptr<Sender> make_sender(const std::string& method, SocketWriter& writer,
                                    const Region* outbox);

}  // namespace psbench::transport::tcp
