#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "psbench/transport/net/socket.h"

namespace psbench::transport::net {

/// A listener that admits only connections which open with the run's token and a link's id. Its own
/// thread drops the rest, so an unrelated client, silent or not, delays nobody.
class Gate {
 public:
  /// Listens with the given socket. Accepted connections inherit its options.
  Gate(FileDescriptor socket, const Address& address, std::string token);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

  [[nodiscard]] Address address() const { return Address::of_socket(listener_); }

  /// Waits for the connection that knock() made with this id.
  FileDescriptor claim(std::uint64_t id, Waiter& waiter);
  /// Returns any admitted connection and its id, if one arrives within the limit.
  std::optional<std::pair<std::uint64_t, FileDescriptor>> claim_any(Clock::duration limit);

 private:
  struct Visitor;

  void admit_until_stopped();
  /// Reads more of the token and id. Returns false once the connection is admitted or refused.
  bool hear(Visitor& visitor);

  FileDescriptor listener_;
  FileDescriptor stop_;
  std::string token_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::uint64_t, FileDescriptor> admitted_;
  std::exception_ptr failure_;
  std::thread thread_;
};

/// Connects the socket to a gate, and sends the token and the id.
void knock(const FileDescriptor& socket, const Address& gate, const std::string& token,
           std::uint64_t id, Waiter& waiter);

}  // namespace psbench::transport::net
