#pragma once

#include <memory>
#include <span>
#include <string>

#include "psbench/transport/file_descriptor.h"
#include "psbench/transport/link.h"

namespace psbench::transport::tcp {

/// One way to get a message and its payload into a socket: a value of `tcp.send`.
class Sender {
 public:
  virtual ~Sender() = default;
  virtual void send(const Message& message, std::span<const std::byte> payload) = 0;
  /// Clears the socket's error queue, which would otherwise end every poll() at once.
  virtual void reap() {}
  virtual void flush() {}
  [[nodiscard]] virtual Facts facts() const = 0;
};

/// The socket and the waiter must outlive the sender. Throws Unavailable if the kernel refuses
/// a method that was asked for by name.
std::unique_ptr<Sender> make_sender(const std::string& method, const FileDescriptor& socket,
                                    std::uint64_t max_payload, Waiter& waiter);

}  // namespace psbench::transport::tcp
