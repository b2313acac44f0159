#include "psbench/bench/launch/serve/server.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <map>

#include "psbench/base/errors.h"
#include "psbench/base/interrupt.h"
#include "psbench/base/json.h"
#include "psbench/bench/machine/network.h"
#include "psbench/bench/system/secret.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench::serving {
namespace {

using transport::FileDescriptor;
using transport::net::Address;

constexpr std::chrono::seconds kHandshakeTime{10};
constexpr std::size_t kMostCallers = 512;
// An agent ends its tasks as soon as its client is gone, and is killed if it takes longer.
constexpr std::chrono::seconds kAgentExitTime{2};

FileDescriptor listen_on(const std::string& host, std::uint16_t port) {
  const Address address = Address::resolve(host, port);
  FileDescriptor socket = transport::net::make_socket(address.family());
  transport::net::send_at_once(socket);
  if (host == "::") transport::net::set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0, "IPV6_V6ONLY");
  transport::net::listen_at(socket, address);
  return socket;
}

FileDescriptor open_listener(const HostAndPort& place) {
  const bool has_ipv6 = static_cast<bool>(FileDescriptor(::socket(AF_INET6, SOCK_STREAM, 0)));
  const char* everywhere = has_ipv6 ? "::" : "0.0.0.0";
  try {
    return listen_on(place.host.empty() ? everywhere : place.host, place.port);
  } catch (const transport::Error& error) {
    const std::string_view cause = error.what();
    throw UsageError(fmt::format("{}; choose another --listen", cause.substr(0, cause.find(';'))));
  }
}

std::string host_of(const Address& address) {
  return canonical_address(address.host()).value_or(address.host());
}

}  // namespace

Server::Session::Session(Caller admitted)
    : client(std::move(admitted)),
      agent({.program = "/proc/self/exe",
             .arguments = {program_invocation_name, "guest-agent"},
             .input = client.socket.get()}) {}

Server::Server(ServerSettings settings)
    : settings_(std::move(settings)), listener_(open_listener(settings_.listen)) {}

std::uint16_t Server::port() const { return Address::of_socket(listener_).port(); }

void Server::run() {
  constexpr int kPollMilliseconds = 100;
  while (!is_interrupted()) {
    std::vector<pollfd> watched{{listener_.get(), POLLIN, 0}};
    for (const Caller& caller : callers_) watched.push_back({caller.socket.get(), POLLIN, 0});
    if (session_) watched.push_back({session_->client.socket.get(), POLLRDHUP, 0});
    ::poll(watched.data(), watched.size(), kPollMilliseconds);
    end_session_if_over();
    callers_.remove_if([this, polled = watched.begin()](Caller& caller) mutable {
      return ((++polled)->revents != 0 && !hear(caller)) ||
             Clock::now() - caller.arrived > kHandshakeTime;
    });
    if (watched.front().revents != 0) accept_callers();
  }
  if (!session_) return;
  ::shutdown(session_->client.socket.get(), SHUT_RDWR);
  session_->agent.finish(Clock::now() + kAgentExitTime);
}

// It takes only a few at a time, so that a flood of them cannot keep the others from being heard.
void Server::accept_callers() {
  constexpr int kMostAtOnce = 16;
  for (int count = 0; count < kMostAtOnce; ++count) {
    Address peer;
    FileDescriptor socket(
        ::accept4(listener_.get(), peer.get(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EMFILE || errno == ENFILE) drop_a_caller();
      return;
    }
    Caller caller{std::move(socket), host_of(peer), random_token()};
    try {
      write_line(caller.socket, dump(Challenge{version(), caller.nonce}));
    } catch (const transport::Error&) {
      continue;
    }
    callers_.push_back(std::move(caller));
    if (callers_.size() > kMostCallers) drop_a_caller();
  }
}

// The address with the most connections loses its oldest, so a flood displaces only itself.
void Server::drop_a_caller() {
  std::map<std::string, std::size_t> counts;
  for (const Caller& caller : callers_) ++counts[caller.address];
  const auto victim = std::ranges::max_element(
      callers_, {}, [&](const Caller& caller) { return counts[caller.address]; });
  if (victim != callers_.end()) callers_.erase(victim);
}

bool Server::hear(Caller& caller) {
  try {
    if (!read_line(caller.socket, caller.line)) return true;
    answer(caller, parse_json(caller.line).get<Response>());
  } catch (const std::exception&) {
    return false;  // It is no psbench, or has gone.
  }
  return false;
}

void Server::answer(Caller& caller, const Response& response) {
  const auto proof = [&](Side side) {
    return proof_of(side, settings_.secret, caller.nonce, response.nonce);
  };
  if (!proofs_match(response.proof, proof(Side::Client))) {
    // Strangers must not be able to fill the log.
    if (Clock::now() - last_complaint_ > std::chrono::minutes(1)) {
      last_complaint_ = Clock::now();
      settings_.log(fmt::format("refused {}, which does not have the secret", caller.address));
    }
    return write_line(caller.socket, dump(Verdict{Outcome::WrongSecret}));
  }
  end_session_if_over();
  Verdict verdict{.outcome = session_ ? Outcome::Busy : Outcome::Admitted,
                  .proof = proof(Side::Server),
                  .busy_with = session_ ? session_->client.address : "",
                  .address = host_of(Address::of_socket(caller.socket)),
                  .starting_port = settings_.starting_port};
  if (response.psbench != version()) verdict.outcome = Outcome::OtherVersion;
  write_line(caller.socket, dump(verdict));
  if (verdict.outcome != Outcome::Admitted) return;
  settings_.log(fmt::format("serving {}", caller.address));
  try {
    session_.emplace(std::move(caller));
  } catch (const transport::Error& error) {
    settings_.log(fmt::format("cannot start an agent: {}", error.what()));
  }
}

// The server keeps the client's socket open until the agent has ended. So when a client reads the
// end of its stream, the server is free for the next one.
void Server::end_session_if_over() {
  if (!session_) return;
  if (!session_->agent.has_exited() &&
      !transport::poll_one(session_->client.socket.get(), POLLRDHUP))
    return;
  session_->agent.finish(Clock::now() + kAgentExitTime);
  settings_.log(fmt::format("done with {} after {:.1f} s", session_->client.address,
                            seconds_since(session_->client.arrived)));
  session_.reset();
}

}  // namespace psbench::bench::serving
