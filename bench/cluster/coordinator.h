#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "psbench/bench/cluster/launcher.h"

namespace psbench::bench {

/// A repetition did not complete. The message names the task or the host.
struct RunFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Leads the agents' tasks through a repetition. Methods throw RunFailure or Interrupted, after
/// which the coordinator must be destroyed; that ends every task.
class Coordinator {
 public:
  /// A dead, frozen or stalled task is reported within `timeout`.
  Coordinator(std::unique_ptr<Agents> agents, std::chrono::duration<double> timeout);

  [[nodiscard]] const std::vector<results::Host>& hosts() const { return hosts_; }

  /// Tries the job's transport in a fresh process on each host.
  std::vector<protocol::Probed> probe(const Job& job);

  /// One report for each of job.tasks(), all verified. `probed` is what probe() gave.
  std::vector<protocol::Report> run(const Job& job, const std::vector<protocol::Probed>& probed);

 private:
  struct Watch {
    transport::Clock::time_point heard;
    std::uint64_t progress = 0;
  };

  /// Waits for `count` messages of one type, from any agents, and returns them with the sender.
  template <class Reply>
  std::vector<std::pair<std::size_t, Reply>> gather(std::size_t count, const char* activity);
  std::pair<std::size_t, protocol::Message> next_reply(const char* activity);
  std::optional<protocol::Message> hear(std::size_t agent);
  void check_deadlines(const char* activity) const;
  [[nodiscard]] std::string agent_name(std::size_t agent) const;

  void broadcast(protocol::Phase phase);
  void trade_addresses(const Job& job);
  void end_tasks();

  std::unique_ptr<Agents> agents_;
  std::vector<Channel*> channels_;
  std::chrono::duration<double> timeout_;
  std::vector<results::Host> hosts_;
  std::vector<Watch> watches_;
  transport::Clock::time_point progressed_;
  std::optional<protocol::Failed> symptom_;
  transport::Clock::time_point symptom_time_;
};

}  // namespace psbench::bench
