#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/launch/launchers.h"
#include "psbench/bench/study/case_plan.h"
#include "psbench/bench/study/fit.h"
#include "psbench/bench/study/launch_loop.h"
#include "psbench/bench/study/single_launch.h"
#include "psbench/bench/study/vector_size.h"

namespace psbench::bench {

/// The defaults run everything on this host.
struct RunnerSettings {
  double timeout_seconds = 30;
  std::uint16_t starting_port = 0;
  std::string interface;
  std::optional<std::string> launcher;  ///< Its name, unless the run is local.
  Cluster cluster{.hosts = {{}}};
  bool tunnelled = false;
  bool dry = false;  ///< The cases are only planned, perhaps for another machine.
  std::optional<std::string> topology_file;  ///< Describes that machine, which every host then is.
  Absences absences = Absences::Fail;
  std::function<std::unique_ptr<Agents>(const AgentNeeds&)> launch = [](const AgentNeeds&) {
    return launch_local_agent();
  };
  /// Whether a firewall may let connections through only toward the hosts of the higher ranks.
  bool higher_rank_accepts = false;
  bool relaunches = true;  ///< Whether `launch` may be called again, once an agent is lost.
};

/// Measures cases one repetition at a time, keeping the agents up in between. All but hosts()
/// and plan() may throw LaunchFailure and Interrupted.
class Runner {
 public:
  explicit Runner(RunnerSettings settings);

  [[nodiscard]] const RunnerSettings& settings() const { return settings_; }
  /// Only the names of other hosts are known before start().
  [[nodiscard]] std::vector<results::Host> hosts() const;

  /// Starts the agents, unless they are running.
  void start();
  /// A study that lays its tasks out itself may use it after start().
  [[nodiscard]] Coordinator& coordinator() const { return *coordinator_; }

  /// Starts nothing, but in a local dry run a probe for the case's devices. Throws UsageError for a
  /// case that is impossible, as far as the hosts are known, and marks it skipped if its transport
  /// cannot load or cannot join its hosts.
  void plan(const CaseSpec& spec, results::Case& planned);

  /// Tries the case's transport with its options under each agent, once for each combination.
  const std::vector<protocol::Probed>& probe(const CaseSpec& spec, bool one_host = true);

  /// From now on, each timed launch reports its rate at these intervals.
  void report_intervals(double seconds, OnInterval on_interval) {
    interval_reports_ = {seconds, std::move(on_interval)};
  }

  /// Adds a repetition to a planned case, or marks it skipped or failed. One that was paused is
  /// run again. Unless the spec fixes the iterations or the time, the first call chooses them with
  /// size_iterations() for `min_seconds`.
  void measure(CaseSpec spec, results::Case& measured, double min_seconds = 0);

  /// Hands a planned case to `use`, which decides how long it runs. Marks it skipped instead, or
  /// failed on a RunFailure.
  void deploy(const CaseSpec& spec, results::Case& measured,
              const std::function<void(Coordinator&, const Deployment&)>& use);

 private:
  /// The probes' devices, narrowed to the NICs that a case is to use.
  struct Usable {
    std::vector<protocol::Probed> probes;
    std::optional<std::string> note;
  };

  void repeat(const CaseSpec& spec, const char* length, results::Case& measured,
              const IntervalReports& reports = {});
  /// Both return what the job needs of the hosts, or mark the case skipped and return nothing.
  std::optional<Fit> plan_background(const CaseSpec& spec, results::Case& planned);
  std::optional<Fit> plan_job(const CaseSpec& spec, const Fit& beside, results::Case& planned);
  /// Marks the case skipped, and returns nothing, if its transport cannot run. It probes the hosts'
  /// devices only if the case is about to run.
  std::optional<Deployment> resolve(const CaseSpec& spec, results::Case& resolved, bool to_run);
  Fit describe(const CaseSpec& spec, const Deployment& deployment, const Fit& beside,
               results::Case& planned);
  std::vector<protocol::Probed> probes_to_plan_by(const CaseSpec& spec, bool one_host);
  const Usable& usable_devices(const CaseSpec& spec, const Layout& layout, bool one_host);
  [[nodiscard]] Layout layout_of(const CaseSpec& spec, const Job& job) const;
  [[nodiscard]] std::vector<std::string> chosen_interfaces() const;
  std::optional<Deployment> prepare(const CaseSpec& spec, results::Case& measured);
  std::optional<Deployment> prepare_background(const CaseSpec& spec, results::Case& measured);
  void fail(results::Case& failed, const std::string& reason, bool corrupt = false) const;
  /// Returns the whole reason.
  std::string abandon(const RunFailure& failure);

  RunnerSettings settings_;
  Topology topology_;
  std::vector<AgentInfo> agent_infos_;
  std::unique_ptr<Coordinator> coordinator_;
  AgentNeeds needs_;  // The most that any planned case needs.
  std::optional<std::string> loss_;
  LaunchLoop launches_;
  IntervalReports interval_reports_;
  VectorSizes sizes_;
  std::map<std::pair<std::string, bool>, std::vector<protocol::Probed>> probes_;
  std::map<std::pair<std::string, bool>, Usable> usable_;
};

}  // namespace psbench::bench
