// Accounting by link: what each task sent to each other one in a timed part.
#pragma once

#include <vector>

#include "psbench/bench/control/protocol.h"
#include "psbench/bench/patterns/pattern.h"

namespace psbench::bench {

/// The payload from one task to another, over all streams and phases.
struct PairTraffic {
  const protocol::Report* sender = nullptr;
  const protocol::Report* receiver = nullptr;
  std::uint64_t bytes = 0;
  double bytes_per_operation = 0;
  double seconds = 0;  ///< The time from the start until its last link had finished.
  /// A lower bound on the time for which one link's data waited for the network.
  double blocked_seconds = 0;
  /// The longest that one link's sender waited for the network or for the receiver to take its
  /// data.
  double sender_blocked_seconds = 0;

  [[nodiscard]] bool is_local() const { return sender->record.host == receiver->record.host; }
  /// This is a mean if its streams ended by the clock.
  [[nodiscard]] double operations() const {
    return static_cast<double>(bytes) / bytes_per_operation;
  }
  [[nodiscard]] bool has_server() const {
    return sender->task.role == Role::Server || receiver->task.role == Role::Server;
  }
};

/// Returns the pairs that moved payload, ordered by sender and receiver. They point into `reports`.
std::vector<PairTraffic> traffic_by_pair(const Pattern& pattern,
                                         const std::vector<protocol::Report>& reports);

/// Returns how many operations each worker completed.
std::vector<double> operations_by_worker(const Workload& workload,
                                         const std::vector<protocol::Report>& reports,
                                         const std::vector<PairTraffic>& traffic);

/// Returns each worker's MB/s between two times of the timed part. The links must have recorded
/// their progress.
std::vector<double> worker_rates_between(const Workload& workload,
                                         const std::vector<protocol::Report>& reports, double begin,
                                         double end);

/// Returns the payload of the whole timed part through each NIC's port, ordered by host and name,
/// and its rate until the NIC's last link had finished. It is empty unless some task uses several.
std::vector<results::NicTraffic> traffic_by_nic(const Pattern& pattern,
                                                const std::vector<protocol::Report>& reports);

}  // namespace psbench::bench
