#pragma once

#include <functional>
#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// One counter of one host.
struct HostCounter {
  double value = 0;
  std::string key;
  std::string host;
};

/// The CPUs that the tasks use on one machine, whose namespaces may count as several hosts.
struct CpuUse {
  double cpus = 0;
  double busy_threads = 0;
  bool links_share_threads = false;
  bool spinning = false;  ///< Then the load includes time spent waiting.
  double load = 0;        ///< The share of those CPUs' time in which the tasks ran.
  double queued = 0;      ///< The mean number of threads that wait for each CPU.
};

/// A launch is disturbed if it lost these shares of its time to a quota, or to a neighbour.
constexpr double kThrottledShare = 0.1;
constexpr double kTakenShare = 0.2;
/// Linux lets a process run for at least this long before it preempts it, given two CPUs.
constexpr double kTimeSliceUs = 1500;

/// Omits the neighbours of a software device or an ssh tunnel, which do the case's own work, and
/// those that delayed no operation.
Disturbance disturbance_in(const Repetition& repetition, const Case& measured);

/// A measured case's figures and counters, as the diagnosis asks for them. The case must outlive
/// it.
struct Evidence {
  explicit Evidence(const Case& of);

  /// Over all hosts. What is absent gives no evidence, and so counts as 0 here.
  [[nodiscard]] double total(const std::string& key) const;
  /// Of all hosts' counters whose keys are wanted.
  [[nodiscard]] HostCounter largest(const std::function<bool(const std::string&)>& wanted) const;
  [[nodiscard]] HostCounter largest_of(const std::string& key) const {
    return largest([&](const std::string& each) { return each == key; });
  }
  /// Whether the payload went through the tasks' TCP sockets, whichever the transport.
  [[nodiscard]] bool over_tcp() const { return total("tcp/bytes_sent") >= wire_bytes / 2; }

  /// Whether there is time in which neither end works.
  [[nodiscard]] bool ends_wait() const;
  /// Whether both ends wait for most of their time, and not because the CPUs are full.
  [[nodiscard]] bool ends_idle() const;
  /// Whether the time that the tasks used and the time that they were denied fill their CPUs. A
  /// thread's waiting share then counts its wait for a CPU, and says nothing about the network.
  [[nodiscard]] bool cpus_are_full() const;
  [[nodiscard]] bool is_short_of_cpu() const {
    return throttled_share >= kThrottledShare || taken_share >= kTakenShare;
  }

  const Case& measured;
  Counters totals;
  double seconds = 0;
  double wire_bytes = 0;
  double link_ends = 0;  ///< Of all launches together.
  RoleCost receiver;
  /// The share of its time in which the busier role was not waiting.
  double busiest_share = 0;
  /// The sum of the roles' such shares. Well below 1, there is time in which neither end works.
  double working_share = 0;
  /// The sum of all tasks' such shares. Below 1, their work would fit even one task at a time.
  double serial_work = 0;
  CpuUse cpus;  ///< On the machine with the highest load.
  /// The shares of the median launch's time that a quota, and that neighbours, took.
  double throttled_share = 0;
  double taken_share = 0;
  /// These describe the link that finished last, in the median launch.
  double stalled_share = 0;
  double median_operation_us = 0;
};

}  // namespace psbench::results
