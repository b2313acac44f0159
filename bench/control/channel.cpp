#include "psbench/bench/control/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "psbench/base/errors.h"

namespace psbench::bench {
namespace {

constexpr std::size_t kLongestMessage = 64 << 20;

}  // namespace

Channel::Channel(transport::FileDescriptor input, transport::FileDescriptor output)
    : input_(std::move(input)), output_(std::move(output)) {
  for (const int fd : {input_.get(), output_.get()})
    ::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void Channel::send(const protocol::Message& message) {
  const std::string line = protocol::encode(message) + "\n";
  {
    const std::scoped_lock lock(sending_);
    unsent_ += line;
  }
  send_backlog();
}

void Channel::send_backlog() {
  const std::scoped_lock lock(sending_);
  if (unsent_.empty()) return;
  const ssize_t sent =
      output_ ? ::write(output(), unsent_.data(), unsent_.size())
              : ::send(output(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent > 0) {
    unsent_.erase(0, sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    // The peer's last messages may still be unread, so let try_receive() report the loss.
    unsent_.clear();
  }
}

bool Channel::read_more() {
  if (received_.size() > kLongestMessage)
    throw protocol::ChannelError("a control message is too long");
  std::array<char, 16384> block;
  const ssize_t count = output_ ? ::read(input_.get(), block.data(), block.size())
                                : ::recv(input_.get(), block.data(), block.size(), MSG_DONTWAIT);
  if (count == 0) throw protocol::ChannelError("the peer closed the connection");
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  if (count < 0) throw protocol::ChannelError(transport::errno_text());
  received_.append(block.data(), count);
  line_end_ = received_.find('\n', received_.size() - count);
  return true;
}

std::optional<protocol::Message> Channel::try_receive() {
  send_backlog();
  while (line_end_ == std::string::npos) {
    if (!read_more()) return std::nullopt;
  }
  const std::string line = received_.substr(0, line_end_);
  received_.erase(0, line_end_ + 1);
  line_end_ = received_.find('\n');
  return protocol::decode(line);
}

std::optional<protocol::Message> Channel::receive_by(transport::Clock::time_point deadline) {
  for (;;) {
    auto message = try_receive();
    if (message || transport::Clock::now() >= deadline) return message;
    wait_any({this}, protocol::kHeartbeatInterval);
  }
}

void Channel::hang_up() { ::shutdown(input_.get(), SHUT_WR); }

bool Channel::peer_has_gone() const { return transport::poll_one(input_.get(), POLLRDHUP); }

std::vector<std::size_t> Channel::wait_any(const std::vector<Channel*>& channels,
                                           std::chrono::milliseconds limit) {
  // poll() refuses more entries than the descriptor limit, so an idle output gets no entry.
  std::vector<pollfd> watched;
  std::vector<std::size_t> owners;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    Channel& channel = *channels[i];
    if (channel.line_end_ != std::string::npos) limit = {};
    watched.push_back({channel.input_.get(), POLLIN, 0});
    const std::scoped_lock lock(channel.sending_);
    if (!channel.unsent_.empty() && channel.output_) {
      watched.push_back({channel.output(), POLLOUT, 0});
    } else if (!channel.unsent_.empty()) {
      watched.back().events |= POLLOUT;
    }
    owners.resize(watched.size(), i);
  }
  ::poll(watched.data(), watched.size(), static_cast<int>(limit.count()));
  std::vector<std::size_t> ready;
  for (std::size_t i = 0; i < watched.size(); ++i) {
    if (watched[i].revents != 0 || channels[owners[i]]->line_end_ != std::string::npos)
      ready.push_back(owners[i]);
  }
  return ready;
}

std::unique_ptr<Channel> channel_to_parent() {
  struct stat input{};
  if (::fstat(STDIN_FILENO, &input) != 0 || !(S_ISSOCK(input.st_mode) || S_ISFIFO(input.st_mode))) {
    throw UsageError(
        "this command is started by psbench itself; an agent that is started by hand needs --meet");
  }
  transport::FileDescriptor output(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  ::dup2(STDERR_FILENO, STDOUT_FILENO);  // Keep libraries' logs out of the control stream.
  transport::FileDescriptor from_parent(STDIN_FILENO);
  if (S_ISSOCK(input.st_mode)) return std::make_unique<Channel>(std::move(from_parent));
  return std::make_unique<Channel>(std::move(from_parent), std::move(output));
}

}  // namespace psbench::bench
