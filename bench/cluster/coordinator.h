#pragma once

#include <memory>
#include <vector>

#include "psbench/bench/cluster/fleet.h"
#include "psbench/bench/layout/cluster.h"

namespace psbench::bench {

/// A job, where its tasks sit, and what each agent's probe found.
struct Deployment {
  Job job;
  Layout layout;
  std::vector<protocol::Probed> probed;
};

/// Leads the agents' tasks through a repetition. Methods throw Interrupted, and RunFailure, after
/// which abandon() or disband() must be called.
class Coordinator {
 public:
  /// `interface` is the value of --interface. Throws LaunchFailure and UsageError.
  Coordinator(std::unique_ptr<Agents> agents, double timeout_seconds, const std::string& interface);

  /// These have one entry for each agent.
  [[nodiscard]] const std::vector<protocol::Welcome>& sites() const { return fleet_.sites(); }
  [[nodiscard]] const std::vector<Interface>& data_addresses() const { return data_addresses_; }

  /// Tries the job's transport in a fresh process under each agent.
  std::vector<protocol::Probed> probe(const Job& job, bool one_host);

  /// One report for each of the job's tasks, all verified.
  std::vector<protocol::Report> run(const Deployment& deployment);

  /// The steps of run(), for those that time the same tasks again and again.
  void start(const Deployment& deployment);
  std::vector<protocol::Report> time_and_verify(const std::function<void()>& while_timing = {});
  void rewind(std::uint64_t iters);
  void finish();

  void kill(std::size_t agent, TaskId task) { fleet_.send(agent, protocol::Kill{task}); }
  /// Has the living tasks close their links. start() then reuses them, and replaces the dead.
  void disband() { fleet_.halt({.keep = true}); }

  /// Kills the tasks. If an agent is lost, it says how, and this object is of no further use.
  std::optional<std::string> abandon(const RunFailure& failure);

 private:
  [[nodiscard]] DataNetwork network_of(std::size_t agent, bool one_host) const;
  void launch(const Deployment& deployment);
  void trade_addresses(const Workload& workload, const Layout& layout);
  std::string through_tunnel(const std::string& address, const Layout& layout, TaskId server,
                             TaskId worker);
  void step(protocol::Proceed order, const char* activity,
            const std::function<void()>& meanwhile = {});
  void end_tasks();

  Fleet fleet_;
  std::vector<Interface> data_addresses_;
  bool interface_chosen_;
  std::vector<std::size_t> tasks_under_;  ///< Each agent.
  std::uint64_t most_threads_ = 0;        ///< On one machine.
};

}  // namespace psbench::bench
