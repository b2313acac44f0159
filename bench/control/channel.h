#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/control/protocol.h"
#include "psbench/transport/file_descriptor.h"

namespace psbench::bench {

/// Control messages over a stream, one line each. Any thread may send; one may receive.
/// Receiving throws protocol::ChannelError once the peer is gone.
class Channel {
 public:
  explicit Channel(transport::FileDescriptor socket) : input_(std::move(socket)) {}
  /// Uses a pair of pipes, as sshd may provide. They are made non-blocking.
  Channel(transport::FileDescriptor input, transport::FileDescriptor output);

  /// Never blocks, so that a frozen peer cannot hold up its supervisor. Bytes that do not fit are
  /// queued, and sent by later calls.
  void send(const protocol::Message& message);

  /// The next message, if a whole one has arrived.
  std::optional<protocol::Message> try_receive();
  /// Waits for the next message. Returns nothing if the deadline comes first.
  std::optional<protocol::Message> receive_by(transport::Clock::time_point deadline);

  /// Shuts down the sending side, so that the peer reads end of stream. It works only on a socket.
  void hang_up();
  [[nodiscard]] bool peer_has_gone() const;

  /// Sleeps for at most `limit`, and returns the indices of the channels on which try_receive() may
  /// have work.
  static std::vector<std::size_t> wait_any(const std::vector<Channel*>& channels,
                                           std::chrono::milliseconds limit);

 private:
  [[nodiscard]] int output() const { return (output_ ? output_ : input_).get(); }
  void send_backlog();
  bool read_more();

  transport::FileDescriptor input_;
  transport::FileDescriptor output_;
  std::mutex sending_;
  std::string unsent_;
  std::string received_;
  std::size_t line_end_ = std::string::npos;
};

/// The channel to this process's parent, over its standard streams.
std::unique_ptr<Channel> channel_to_parent();

}  // namespace psbench::bench
