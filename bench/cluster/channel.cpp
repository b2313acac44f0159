#include "psbench/bench/cluster/channel.h"

#include <poll.h>
#include <sys/stat.h>

#include <array>

#include "psbench/bench/error.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench {
namespace {

constexpr std::size_t kLongestMessage = 64 << 20;

}  // namespace

void Channel::send(const protocol::Message& message) {
  const std::string line = protocol::encode(message) + "\n";
  {
    const std::lock_guard lock(sending_);
    unsent_ += line;
  }
  send_backlog();
}

void Channel::send_backlog() {
  const std::lock_guard lock(sending_);
  if (unsent_.empty()) return;
  const ssize_t sent =
      ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent > 0) {
    unsent_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    // The peer's last words may be unread yet, so its loss is left to try_receive() to report.
    unsent_.clear();
  }
}

std::optional<protocol::Message> Channel::try_receive() {
  send_backlog();
  std::size_t end = received_.find('\n');
  while (end == std::string::npos) {
    if (received_.size() > kLongestMessage)
      throw protocol::ChannelError("a control message is too long");
    std::array<char, 16384> block;
    std::uint64_t count = 0;
    try {
      count = transport::net::receive_some(socket_, std::as_writable_bytes(std::span(block)));
    } catch (const transport::Error& error) {
      throw protocol::ChannelError(error.what());
    }
    if (count == 0) return std::nullopt;
    received_.append(block.data(), count);
    end = received_.find('\n', received_.size() - count);
  }
  const std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  return protocol::decode(line);
}

protocol::Message Channel::receive() {
  for (;;) {
    if (auto message = try_receive()) return std::move(*message);
    wait_any({this}, std::chrono::seconds(1));
  }
}

void Channel::wait_any(const std::vector<Channel*>& channels, std::chrono::milliseconds limit) {
  std::vector<pollfd> watched;
  for (Channel* channel : channels) {
    if (channel->received_.find('\n') != std::string::npos) return;
    const std::lock_guard lock(channel->sending_);
    const auto events = static_cast<short>(channel->unsent_.empty() ? POLLIN : POLLIN | POLLOUT);
    watched.push_back({channel->socket_.get(), events, 0});
  }
  ::poll(watched.data(), watched.size(), static_cast<int>(limit.count()));
}

Channel channel_to_parent() {
  struct stat input{};
  if (::fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    throw UsageError("this command is started by psbench itself; try `psbench run`");
  }
  return Channel(transport::FileDescriptor(STDIN_FILENO));
}

}  // namespace psbench::bench
