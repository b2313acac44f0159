#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/cluster/protocol.h"
#include "psbench/transport/file_descriptor.h"

namespace psbench::bench {

/// Control messages over a stream socket, one line each. Any thread may send; one may receive.
/// Receiving throws protocol::ChannelError once the peer is gone.
class Channel {
 public:
  explicit Channel(transport::FileDescriptor socket) : socket_(std::move(socket)) {}

  /// Never blocks, so that a frozen peer cannot hold up its supervisor: what the socket does
  /// not take is sent by later calls.
  void send(const protocol::Message& message);

  /// The next message, if a whole one has arrived.
  std::optional<protocol::Message> try_receive();
  protocol::Message receive();

  /// Sleeps until one of the channels may have something to do, or for at most `limit`.
  static void wait_any(const std::vector<Channel*>& channels, std::chrono::milliseconds limit);

 private:
  void send_backlog();

  transport::FileDescriptor socket_;
  std::mutex sending_;
  std::string unsent_;
  std::string received_;
};

/// The channel that a parent gave this process as its standard input.
Channel channel_to_parent();

}  // namespace psbench::bench
