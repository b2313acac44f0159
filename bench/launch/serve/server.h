#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "psbench/bench/launch/serve/handshake.h"
#include "psbench/bench/system/subprocess.h"
#include "psbench/bench/system/time.h"

namespace psbench::bench::serving {

struct ServerSettings {
  HostAndPort listen;  ///< An empty host stands for all addresses, and port 0 for any port.
  std::uint16_t starting_port = 0;  ///< The first port for data; 0 means any.
  std::string secret;
  std::function<void(const std::string&)> log;
};

/// Lends this host to one client at a time. The server itself only checks the secret. Each client
/// gets a fresh agent process, so that nothing of a run is left in the server.
class Server {
 public:
  /// Throws UsageError if it cannot listen.
  explicit Server(ServerSettings settings);

  [[nodiscard]] std::uint16_t port() const;
  /// Returns when the process is interrupted.
  void run();

 private:
  /// A connection that has not yet proved anything.
  struct Caller {
    transport::FileDescriptor socket;
    std::string address;
    std::string nonce;
    std::string line;
    Clock::time_point arrived = Clock::now();
  };

  struct Session {
    explicit Session(Caller admitted);

    Caller client;
    Subprocess agent;
  };

  void accept_callers();
  void drop_a_caller();
  /// Returns false once the caller has been admitted or refused.
  bool hear(Caller& caller);
  void answer(Caller& caller, const Response& response);
  void end_session_if_over();

  ServerSettings settings_;
  transport::FileDescriptor listener_;
  std::list<Caller> callers_;
  std::optional<Session> session_;
  Clock::time_point last_complaint_;
};

}  // namespace psbench::bench::serving
