// The rendezvous, at which externally started agents find their coordinator.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/control/agents.h"
#include "psbench/bench/launch/search_paths.h"
#include "psbench/transport/net/gate.h"

namespace psbench::bench {

struct RendezvousSettings {
  /// The coordinator writes an invitation file here, with its addresses and a new secret.
  std::filesystem::path folder;
  std::string job;  ///< Tells apart runs that share the folder.
  /// Without a folder, the coordinator listens here, and every process is given the secret.
  std::string host;
  std::uint16_t port = 0;
  std::string secret;
  /// Whether anyone could derive the secret. The coordinator then listens on `host` alone, and
  /// agents take no search paths from it.
  bool secret_is_public = false;
  SearchPaths search_paths;  ///< The coordinator's paths, for its agents' tasks.

  Absences absences = Absences::Fail;
  bool all_here = false;       ///< All agents are on this host, so loopback is enough.
  std::string data_interface;  ///< Control traffic uses it only if nothing else works.
  double seconds = 0;
  std::function<void(const std::string&)> say;  ///< Prints a progress message.

  /// Reads --meet: a folder, or HOST:PORT with the secret in PSBENCH_TOKEN. If that is not set,
  /// `common_token` is the secret. Throws UsageError.
  void set_place(const std::string& place, const std::string& common_token = "");
  [[nodiscard]] std::string place() const;
};

/// An agent that has shown that it holds the secret.
struct ConnectedAgent {
  std::optional<std::uint32_t> rank;
  std::string address;  ///< The agent's address; `dialled` is the one that it connected to.
  std::string dialled;
  std::unique_ptr<Channel> channel;
};

/// The coordinator's side. The invitation lasts as long as this object.
class Rendezvous {
 public:
  explicit Rendezvous(RendezvousSettings settings);
  Rendezvous(const Rendezvous&) = delete;
  Rendezvous& operator=(const Rendezvous&) = delete;
  ~Rendezvous();

  /// Returns the agents, sorted by rank and then address; fewer than `count` on a timeout.
  /// `while_waiting` is called periodically, and may throw.
  std::vector<ConnectedAgent> wait_for(std::size_t count,
                                       const std::function<void()>& while_waiting = {});

  [[nodiscard]] std::filesystem::path invitation() const;

 private:
  void invite();

  RendezvousSettings settings_;
  std::unique_ptr<transport::net::Gate> gate_;
};

/// The agent's side: keeps trying until the coordinator has shown that it holds the secret too.
/// This process then adopts the coordinator's search paths. Throws LaunchFailure.
std::unique_ptr<Channel> connect_to_coordinator(const RendezvousSettings& settings,
                                                std::optional<std::uint32_t> rank);

}  // namespace psbench::bench
