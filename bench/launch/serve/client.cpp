// The agents of --connect: one on this host, and one that `psbench serve` starts.
#include <fmt/format.h>
#include <poll.h>

#include "psbench/base/interrupt.h"
#include "psbench/base/json.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/system/secret.h"
#include "psbench/bench/system/ticker.h"
#include "psbench/bench/system/time.h"
#include "psbench/transport/net/socket.h"

namespace psbench::bench {
namespace {

using transport::net::Address;

class ServerCall {
 public:
  explicit ServerCall(const ConnectSettings& settings)
      : settings_(settings), place_(settings.server.text()) {}

  // Returns the server's verdict, once it has admitted this client and proved itself.
  serving::Verdict authenticate(transport::FileDescriptor& socket) {
    connect(socket);
    const auto challenge = receive<serving::Challenge>(socket);
    if (challenge.psbench.empty()) throw not_a_server("it sent something else");
    if (challenge.psbench != serving::version()) throw other_version(challenge.psbench);
    const std::string nonce = random_token();
    const auto proof = [&](serving::Side side) {
      return proof_of(side, settings_.secret, challenge.nonce, nonce);
    };
    serving::write_line(
        socket, dump(serving::Response{serving::version(), nonce, proof(serving::Side::Client)}));
    auto verdict = receive<serving::Verdict>(socket);
    if (!serving::proofs_match(verdict.proof, proof(serving::Side::Server))) {
      throw LaunchFailure(fmt::format(
          "the server at {} has another secret; set PSBENCH_TOKEN as `psbench serve` printed it. "
          "A server that generates its secret has a new one each time that it starts",
          place_));
    }
    if (verdict.outcome == serving::Outcome::Admitted) return verdict;
    if (verdict.outcome != serving::Outcome::Busy) throw other_version(challenge.psbench);
    throw LaunchFailure(fmt::format("the server at {} is busy with a run from {}; try again later",
                                    place_, verdict.busy_with));
  }

 private:
  void connect(transport::FileDescriptor& socket) {
    std::string cause;
    try {
      // A name may have an IPv6 and an IPv4 address, of which the server listens on one.
      for (const Address& address :
           Address::resolve_all(settings_.server.host, settings_.server.port)) {
        try {
          socket = transport::net::make_socket(address.family());
          transport::net::send_at_once(socket);
          return transport::net::connect_to(socket, address, waiter_);
        } catch (const transport::PeerLost& error) {
          cause = error.what();
        }
      }
    } catch (const transport::Cancelled&) {
      throw_if_interrupted();
      cause = fmt::format("{} does not answer", place_);
    } catch (const transport::Error& error) {
      throw LaunchFailure(fmt::format("{}; check --connect", error.what()));
    }
    throw LaunchFailure(
        fmt::format("{}; start `psbench serve` there, and open TCP port {} in its firewall", cause,
                    settings_.server.port));
  }

  template <class Message>
  Message receive(const transport::FileDescriptor& socket) {
    try {
      std::string line;
      while (!serving::read_line(socket, line)) waiter_.until_polled(socket.get(), POLLIN);
      return parse_json(line).get<Message>();
    } catch (const transport::Cancelled&) {
      throw_if_interrupted();
      throw not_a_server(fmt::format("it said nothing for {:g} s", settings_.seconds));
    } catch (const transport::Error& error) {
      throw not_a_server(error.what());
    } catch (const std::exception&) {
      throw not_a_server("it sent something else");
    }
  }

  [[nodiscard]] LaunchFailure not_a_server(const std::string& evidence) const {
    return LaunchFailure(fmt::format(
        "{} does not answer as `psbench serve` does: {}; check the port", place_, evidence));
  }

  [[nodiscard]] LaunchFailure other_version(const std::string& version) const {
    return LaunchFailure(
        fmt::format("the server at {} is psbench {}, and this is {}; use one version on both hosts",
                    place_, version, serving::version()));
  }

  const ConnectSettings& settings_;
  std::string place_;
  transport::Waiter waiter_{false};
  Ticker give_up_{protocol::kHeartbeatInterval, [this, start = Clock::now()] {
                    if (is_interrupted() || seconds_since(start) > settings_.seconds)
                      waiter_.cancel();
                  }};
};

class ClientAndServer final : public Agents {
 public:
  explicit ClientAndServer(const ConnectSettings& settings) : name_(settings.server.host) {
    transport::FileDescriptor socket;
    verdict_ = ServerCall(settings).authenticate(socket);
    own_address_ = canonical_address(Address::of_socket(socket).host()).value_or("");
    dialled_ = canonical_address(Address::of_peer(socket).host()).value_or("");
    server_ = std::make_unique<Channel>(std::move(socket));
    own_ = launch_local_agent();
  }
  ClientAndServer(const ClientAndServer&) = delete;
  ClientAndServer& operator=(const ClientAndServer&) = delete;

  // Waiting for the server to close lets the next command in a script find it free.
  ~ClientAndServer() override {
    server_->hang_up();
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
    try {
      while (Clock::now() < deadline) server_->receive_by(deadline);
    } catch (const protocol::ChannelError&) {
      return;
    }
  }

  std::vector<AgentConnection> connections() override {
    return {{.channel = own_->connections().front().channel, .reached_at = own_address_},
            {.channel = server_.get(), .name = name_, .reached_at = verdict_.address}};
  }

  [[nodiscard]] std::optional<std::string> public_address(std::size_t agent) const override {
    if (agent != kServerAgent || dialled_ == verdict_.address) return std::nullopt;
    return dialled_;
  }
  [[nodiscard]] std::uint16_t starting_port() const override { return verdict_.starting_port; }

 private:
  std::string name_;
  serving::Verdict verdict_;
  std::string own_address_;
  std::string dialled_;
  std::unique_ptr<Channel> server_;
  std::unique_ptr<Agents> own_;
};

}  // namespace

std::unique_ptr<Agents> connect_to_server(const ConnectSettings& settings) {
  return std::make_unique<ClientAndServer>(settings);
}

}  // namespace psbench::bench
