#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "psbench/bench/cluster/coordinator.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/suite/case_plan.h"

namespace psbench::bench {

/// The defaults run everything on this host.
struct RunnerSettings {
  double timeout_seconds = 30;
  std::uint16_t starting_port = 0;
  std::string interface;
  std::optional<std::string> launcher;  ///< Its name, unless the run is local.
  Cluster cluster{.hosts = {{}}};
  bool tunnelled = false;
  std::function<std::unique_ptr<Agents>()> launch = launch_local_agent;
  bool relaunches = true;  ///< Whether `launch` may be called again, once an agent is lost.
};

/// Measures cases one repetition at a time, keeping the agents up in between. All but hosts()
/// and plan() may throw LaunchFailure and Interrupted.
class Runner {
 public:
  explicit Runner(RunnerSettings settings);

  [[nodiscard]] const RunnerSettings& settings() const { return settings_; }
  /// Of other hosts, only the names are known before start().
  [[nodiscard]] std::vector<results::Host> hosts() const;

  /// Starts the agents, unless they are running.
  void start();

  /// Starts nothing. Throws UsageError for a case that is impossible, as far as the hosts are
  /// known, and marks it skipped if its transport cannot load or cannot join its hosts.
  void plan(results::Case& planned) const;

  /// Tries the case's transport with its options under each agent, once for each combination.
  const std::vector<protocol::Probed>& probe(const results::Params& params, bool one_host = true);

  /// Adds a repetition to a planned case, or marks it skipped or failed.
  void measure(results::Case& measured);

  /// Hands a planned case to `use`, and marks it skipped instead, or failed on a RunFailure.
  void deploy(results::Case& measured,
              const std::function<void(Coordinator&, const Deployment&)>& use);

 private:
  [[nodiscard]] Layout layout_of(const Job& job) const;
  /// Returns the whole reason.
  std::string abandon(const RunFailure& failure);

  RunnerSettings settings_;
  Topology topology_ = Topology::here();
  std::vector<Site> sites_;
  std::unique_ptr<Coordinator> coordinator_;
  std::optional<std::string> loss_;
  std::map<std::pair<std::string, bool>, std::vector<protocol::Probed>> probes_;
};

}  // namespace psbench::bench
