#pragma once

#include <cmath>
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
  bool spinning = false;  ///< If set, the load includes busy-polling.
  double load = 0;        ///< The share of those CPUs' time in which the tasks ran.
  double queued = 0;      ///< The mean number of threads that wait for each CPU.
};

/// A launch is disturbed if it lost these shares of its time to a quota, or to a neighbour.
constexpr double kThrottledShare = 0.1;
constexpr double kTakenShare = 0.2;
/// Linux lets a process run for at least this long before it preempts it, given two CPUs.
constexpr double kTimeSliceUs = 1500;

/// Returns the CPU time that a repetition lost. Neighbours are ignored if they delayed no
/// operation, and with an emulated device or an ssh tunnel, where other processes do the case's own
/// work.
Disturbance disturbance_in(const Repetition& repetition, const Case& measured);

/// The figures and counters of a measured case, in the form that the diagnosis needs. The case must
/// outlive this object.
struct Evidence {
  explicit Evidence(const Case& of);

  /// Returns a counter's total over all hosts, or 0 if it is absent.
  [[nodiscard]] double total(const std::string& key) const;
  /// Returns the largest counter, on any host, whose key satisfies `wanted`.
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
  double link_ends = 0;  ///< The number of link ends, summed over all launches.
  RoleCost receiver;
  /// The share of its time in which the busier role was not waiting.
  double busiest_share = 0;
  /// The sum of the roles' busy shares. Well below 1, there is time in which neither end works.
  double working_share = 0;
  /// The sum of all tasks' busy shares. Below 1, their work would fit even if it ran serially.
  double serial_work = 0;
  CpuUse cpus;  ///< The CPUs of the machine with the highest load.
  /// The median shares of a launch's time that were lost to a CPU quota and to neighbours.
  double throttled_share = 0;
  double taken_share = 0;
  /// The stalled share and the median operation time of the last link to finish, as medians over
  /// the launches.
  double stalled_share = 0;
  double median_operation_us = 0;
  /// An operation takes this long on average, over all launches.
  double mean_operation_us = 0;
  /// This is the shortest operation on the last link to finish, in any launch. It is infinite if
  /// the result does not record it.
  double shortest_operation_us = HUGE_VAL;
};

}  // namespace psbench::results
