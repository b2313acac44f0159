// Where agents that something else starts find their coordinator.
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
  /// The coordinator leaves an invitation here, with its addresses and a new secret.
  std::filesystem::path folder;
  std::string job;  ///< Tells apart runs that share the folder.
  /// Without a folder: where the coordinator listens, and the secret that all were given.
  std::string host;
  std::uint16_t port = 0;
  std::string secret;
  /// Anyone could work the secret out. The coordinator then listens on `host` alone, and agents
  /// take no search paths from it.
  bool secret_is_public = false;
  SearchPaths search_paths;  ///< The coordinator's, for its agents' tasks.

  Absences absences = Absences::Fail;
  bool all_here = false;       ///< Whether loopback will do.
  std::string data_interface;  ///< Used for control only if nothing else works.
  double seconds = 0;
  std::function<void(const std::string&)> say;  ///< For progress.

  /// Reads --meet: a folder, or else HOST:PORT with the secret in PSBENCH_TOKEN. If that is not
  /// set, `common_token` stands in for it. Throws UsageError.
  void set_place(const std::string& place, const std::string& common_token = "");
  [[nodiscard]] std::string place() const;
};

/// An agent that has shown that it holds the secret.
struct ConnectedAgent {
  std::optional<std::uint32_t> rank;
  std::string address;  ///< Its own, and the one that it reached.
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

  /// Returns the callers by rank, or else by address; fewer than `count` if the time runs out.
  /// `look_around` is called now and then, and may throw.
  std::vector<ConnectedAgent> wait_for(std::size_t count,
                                       const std::function<void()>& look_around = {});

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
