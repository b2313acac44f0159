#include "psbench/transport/net/gate.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <cstring>
#include <list>
#include <vector>

namespace psbench::transport::net {
namespace {

// A link may be slow to send its token while other links on its thread register memory.
constexpr std::chrono::seconds kGreetingTime{60};
// How often a link that must not block its thread polls for its connection.
constexpr std::chrono::milliseconds kClaimInterval{4};
// This bounds the descriptors that unauthenticated connections hold. The oldest is dropped first.
constexpr std::size_t kMaxPending = 256;
// Even over that bound, a connection gets this long: a peer whose links share a thread connects
// them all before it sends the token on any.
constexpr std::chrono::seconds kMinGreetingTime{1};

// Compares in constant time, so that timing does not reveal the token.
bool starts_with_secret(const std::string& greeting, const std::string& secret) {
  int difference = 0;
  for (std::size_t i = 0; i < secret.size(); ++i) difference |= greeting[i] ^ secret[i];
  return difference == 0;
}

}  // namespace

struct Gate::Visitor {
  FileDescriptor socket;
  std::string greeting;
  Clock::time_point deadline = Clock::now() + kGreetingTime;
  std::size_t received = 0;
};

Gate::Gate(FileDescriptor socket, const Address& address, std::string token)
    : listener_(std::move(socket)),
      stop_(check_errno(::eventfd(0, EFD_CLOEXEC), "eventfd")),
      token_(std::move(token)) {
  listen_at(listener_, address);
  thread_ = std::thread([this] {
    try {
      admit_until_stopped();
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
    }
  });
}

Gate::~Gate() {
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Gate::admit_until_stopped() {
  std::list<Visitor> visitors;
  for (;;) {
    std::vector<pollfd> watched{{stop_.get(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const Visitor& visitor : visitors) watched.push_back({visitor.socket.get(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), visitors.empty() ? -1 : 250);
    if (watched[0].revents != 0) return;

    const int fd = ::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
      visitors.push_back(
          {FileDescriptor(fd), std::string(token_.size() + sizeof(std::uint64_t), 0)});
    } else if (errno == EMFILE || errno == ENFILE) {
      if (visitors.empty()) throw Error("out of file descriptors; raise `ulimit -n`");
      visitors.pop_front();
    }
    visitors.remove_if([this](Visitor& visitor) { return !hear(visitor); });
    while (visitors.size() > kMaxPending &&
           Clock::now() > visitors.front().deadline - kGreetingTime + kMinGreetingTime) {
      visitors.pop_front();
    }
  }
}

bool Gate::hear(Visitor& visitor) {
  try {
    const auto missing = std::span(visitor.greeting).subspan(visitor.received);
    visitor.received += receive_some(visitor.socket, std::as_writable_bytes(missing));
  } catch (const Error&) {
    return false;
  }
  if (visitor.received < visitor.greeting.size()) return Clock::now() < visitor.deadline;
  if (starts_with_secret(visitor.greeting, token_)) {
    std::uint64_t id = 0;
    std::memcpy(&id, &visitor.greeting[token_.size()], sizeof id);
    const std::scoped_lock lock(mutex_);
    admitted_[id] = std::move(visitor.socket);
    changed_.notify_all();
  }
  return false;
}

FileDescriptor Gate::claim(std::uint64_t id, Waiter& waiter) {
  const auto settled = [&] { return failure_ || admitted_.contains(id); };
  waiter.until(
      [&] {
        const std::scoped_lock lock(mutex_);
        return settled();
      },
      [&] {
        if (shares_thread()) return sleep_on({}, kClaimInterval);
        std::unique_lock lock(mutex_);
        changed_.wait_for(lock, Waiter::kNap, settled);
      });
  const std::scoped_lock lock(mutex_);
  if (!admitted_.contains(id)) std::rethrow_exception(failure_);
  return std::move(admitted_.extract(id).mapped());
}

std::optional<std::pair<std::uint64_t, FileDescriptor>> Gate::claim_any(Clock::duration limit) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, limit, [this] { return !admitted_.empty(); });
  if (failure_) std::rethrow_exception(failure_);
  if (admitted_.empty()) return std::nullopt;
  auto first = admitted_.extract(admitted_.begin());
  return std::pair(first.key(), std::move(first.mapped()));
}

void knock(const FileDescriptor& socket, const Address& gate, const std::string& token,
           std::uint64_t id, Waiter& waiter) {
  connect_to(socket, gate, waiter);
  const std::string greeting = token + std::string(reinterpret_cast<const char*>(&id), sizeof id);
  send_all(socket, std::as_bytes(std::span(greeting)), waiter);
}

}  // namespace psbench::transport::net
