#pragma once

#include <deque>
#include <map>

#include "psbench/bench/control/job.h"
#include "psbench/bench/engine/task.h"
#include "psbench/bench/machine/nic_counters.h"
#include "psbench/bench/machine/tcp_traffic.h"

namespace psbench::bench {

/// Counts a task's sockets and links from construction on. Only the task's own process can do so.
class TaskCounters {
 public:
  explicit TaskCounters(const Task& task) : task_(&task), links_(task.counters()) {}

  /// Notes the RTTs during the timed part. counted() then gives each connection's median in place
  /// of its last, which may be far lower: BBR drains the queue every 10 s.
  void note_rtts(const TcpSample& sockets);

  struct Counted {
    results::Counters totals;
    std::vector<TcpConnection> connections;
  };
  [[nodiscard]] Counted counted() const;

 private:
  struct Rtt {
    double us = 0;
    double deviation_us = 0;
  };

  const Task* task_;
  results::Counters links_;
  TcpSample sockets_ = sample_tcp();
  std::map<int, std::deque<Rtt>> rtts_;  // The key is the socket's descriptor.
};

/// The devices that links with these facts use, or may use if the facts do not say.
NicNames nics_in_use(const transport::Facts& facts, const DataNetwork& network);

/// The devices that a fact of Task::facts() names.
std::set<std::string> names_in(const transport::Facts& facts, const std::string& key);

}  // namespace psbench::bench
