#pragma once

#include <memory>
#include <vector>

#include <map>
#include "psbench/bench/control/deployment.h"
#include "psbench/bench/control/layout.h"
#include "psbench/bench/control/supervisor.h"

namespace psbench::bench {

/// The outcome of one timed and verified part.
struct Timing {
  std::vector<protocol::Report> reports;  ///< One for each task, in the order of their ids.
  std::map<std::string, results::Counters> counters;  ///< The key is the host's name.
  Clock::time_point ended;  ///< When the last task was known to have finished.
};

using OnSample = std::function<void(const protocol::Sample&)>;

/// Leads the agents' tasks through a repetition. Methods throw Interrupted, and RunFailure, after
/// which abandon() or close_links() must be called.
class Coordinator {
 public:
  /// `interfaces` has the user's choice for each agent, or "". Throws LaunchFailure and UsageError.
  Coordinator(std::unique_ptr<Agents> agents, double timeout_seconds,
              std::vector<std::string> interfaces, Absences absences);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  /// Both vectors have one entry for each agent.
  [[nodiscard]] const std::vector<protocol::Welcome>& agent_infos() const {
    return supervisor_.agent_infos();
  }
  [[nodiscard]] const std::vector<Interface>& data_addresses() const { return data_addresses_; }
  [[nodiscard]] const std::optional<std::string>& loss_of(std::size_t agent) const {
    return supervisor_.loss_of(agent);
  }

  [[nodiscard]] Supervisor& supervisor() { return supervisor_; }

  /// Restricts the data to these interfaces, one per agent, as if the user had chosen them.
  void use_interfaces(std::vector<Interface> interfaces);

  /// Describes a chosen interface that shares its subnet with another, which routing may prefer.
  [[nodiscard]] std::optional<std::string> shared_subnet() const;

  /// Tries the job's transport in a fresh process under each agent.
  std::vector<protocol::Probed> probe(const Job& job, bool one_host);

  /// Runs each agent's trial at the same time, in a fresh process, and gives their sum in MB/s.
  double time_adds(const Job& job, const std::map<std::size_t, protocol::AddTrial>& trials);

  Timing run(const Deployment& deployment, const OnSample& on_sample = {});

  /// Starts an endless job, and returns the time at which all of its tasks were running. run() may
  /// be called before stop_background(), which verifies it too.
  Clock::time_point start_background(const Deployment& deployment);
  std::vector<protocol::Report> stop_background();

  /// These are the steps of run(), for callers that time the same tasks repeatedly.
  void start(const Deployment& deployment, const std::function<void()>& while_warming_up = {});
  Timing time_and_verify(const std::function<void()>& while_timing = {});
  void rewind(std::uint64_t iters);
  void finish() { finish(foreground_); }

  void kill(std::size_t agent, TaskId task) { supervisor_.send(agent, protocol::Kill{task}); }
  /// Makes the surviving tasks close their links. start() then reuses them, and replaces dead ones.
  void close_links() { supervisor_.halt({.keep = true}); }

  /// Kills the tasks. If an agent is lost, it returns the reason, and this object is of no further
  /// use. If absences are tolerated, it continues with the other agents instead.
  std::optional<std::string> abandon(const RunFailure& failure);

 private:
  /// The tasks of one job.
  struct Launched {
    bool background = false;
    bool lockstep = false;
    std::vector<std::size_t> tasks_under;  ///< The number of tasks under each agent.
    std::vector<NicNames> nics_under;
    std::uint64_t most_threads = 0;  ///< The most threads on any one machine.
    std::vector<std::uint64_t> proposals;
  };

  [[nodiscard]] DataNetwork network_of(std::size_t agent, bool one_host) const;
  void try_neighbours();
  /// Returns the tasks that share each agent's CPUs.
  [[nodiscard]] std::vector<std::vector<LocalTask>> local_tasks(const Deployment& deployment) const;
  Launched& launch(const Deployment& deployment);
  void trade_addresses(const Deployment& deployment, const Launched& tasks);
  /// Returns the address at which a task reaches the one that accepts its link.
  std::string reachable_address(const std::string& address, const Deployment& deployment,
                                TaskId listener, TaskId caller);
  void hear(const protocol::Message& notice);
  void order(const Launched& tasks, protocol::Proceed next);
  void step(const Launched& tasks, protocol::Proceed next, const char* activity,
            const std::function<void()>& meanwhile = {});
  void run_step(const Launched& tasks, const char* activity,
                const std::function<void()>& meanwhile = {});
  std::vector<protocol::Report> verify(const Launched& tasks);
  std::map<std::size_t, protocol::Counted> count();
  void finish(const Launched& tasks);
  void end_tasks(bool background = false);

  Supervisor supervisor_;
  Absences absences_;
  std::vector<Interface> data_addresses_;
  std::vector<std::string> interfaces_;
  std::map<std::string, Sharing> sharing_on_;  ///< The key is the machine.
  Launched foreground_;
  Launched background_;
  bool stopping_background_ = false;
  OnSample on_sample_;
};

}  // namespace psbench::bench
