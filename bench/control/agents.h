// What a launcher hands to the coordinator.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// The agents could not be started, or do not fit together. The message names the host.
struct LaunchFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct AgentConnection {
  Channel* channel = nullptr;  ///< It is null for an agent that never started.
  std::string name;            ///< The user's name for its host, if there is one.
  std::string reached_at;      ///< An address of its host that is known to work, if there is one.
  std::string absence;         ///< The reason, if it never started.
};

/// Whether a run goes on if one of its agents does not start, or is lost.
enum class Absences : std::uint8_t { Fail, Tolerate };

/// Carries TCP connections between hosts that cannot reach each other.
class Tunnel {
 public:
  virtual ~Tunnel() = default;
  /// Returns a loopback port on agent `from`'s host that is forwarded to a listening task's
  /// loopback `port` on agent `to`'s host. `listener` is that task's number among all tasks.
  virtual std::uint16_t open(std::size_t from, std::size_t to, std::uint32_t listener,
                             std::uint16_t port) = 0;
};

/// Running agents. Destroying this ends them and their tasks.
class Agents {
 public:
  virtual ~Agents() = default;
  [[nodiscard]] virtual std::vector<AgentConnection> connections() = 0;
  /// Why an agent is gone, and what to do about it, if the launcher knows.
  [[nodiscard]] virtual std::string exit_reason(std::size_t /*agent*/) { return ""; }
  /// Whether the agents are beyond the reach of this process's signals, and so need its heartbeat.
  [[nodiscard]] virtual bool remote() const { return true; }
  [[nodiscard]] virtual Tunnel* tunnel() { return nullptr; }
  /// The address by which the other hosts reach an agent's host, if that is behind NAT.
  [[nodiscard]] virtual std::optional<std::string> public_address(std::size_t /*agent*/) const {
    return std::nullopt;
  }
  /// The first of the ports that the agents' firewall is meant to let through, or 0.
  [[nodiscard]] virtual std::uint16_t starting_port() const { return 0; }
};

}  // namespace psbench::bench
