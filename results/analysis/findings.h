// Each struct is a possible bottleneck, with the figures that show it. Times and shares cover all
// of a case's repetitions.
#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "psbench/base/fields.h"

namespace psbench::results {

enum class Cause : std::uint8_t {
  Wire,
  Loss,
  Window,
  Messages,
  Copy,
  Add,
  Verification,
  Cores,
  Quota,
  Neighbour,
  SharedGpu,
  Unknown
};

namespace finding {

struct Throttled {
  static constexpr Cause kCause = Cause::Quota;
  double throttled_share = 0;
  std::string host;
  PSBENCH_FIELDS(throttled_share)
};

struct CpuTaken {
  static constexpr Cause kCause = Cause::Neighbour;
  double neighbour_share = 0;
  double steal_seconds = 0;
  double lost_seconds = 0;
  std::string host;
  PSBENCH_FIELDS(neighbour_share, steal_seconds, lost_seconds)

  [[nodiscard]] bool by_hypervisor() const { return steal_seconds >= lost_seconds; }
};

struct FullNic {
  static constexpr Cause kCause = Cause::Wire;
  double nic_load = 0;
  std::string nic;  ///< Empty if the load comes from nic_ceiling(), not from a counter.
  std::string host;
  PSBENCH_FIELDS(nic_load)
};

struct StandingQueue {
  static constexpr Cause kCause = Cause::Wire;
  double rtt_us = 0;
  double min_rtt_us = 0;
  double lost_share = 0;
  double waiting_share = 0;
  PSBENCH_FIELDS(rtt_us, min_rtt_us, lost_share, waiting_share)

  /// Whether retransmissions take a noticeable part of the full link.
  [[nodiscard]] bool is_lossy() const { return lost_share >= 0.02; }
};

struct Backpressure {
  static constexpr Cause kCause = Cause::Wire;
  double signals_per_s = 0;
  std::string counter;
  std::string host;
  PSBENCH_FIELDS(signals_per_s)
};

struct Retransmissions {
  static constexpr Cause kCause = Cause::Loss;
  double lost_share = 0;
  double waiting_share = 0;
  double rtt_us = 0;
  PSBENCH_FIELDS(lost_share, waiting_share, rtt_us)
};

struct RdmaRetries {
  static constexpr Cause kCause = Cause::Loss;
  double retries = 0;
  std::string counter;
  std::string host;
  PSBENCH_FIELDS(retries)
};

struct LinkErrors {
  static constexpr Cause kCause = Cause::Loss;
  double link_errors = 0;
  std::string counter;
  std::string host;
  PSBENCH_FIELDS(link_errors)
};

struct ReceiveWindow {
  static constexpr Cause kCause = Cause::Window;
  double limited_share = 0;
  double buffer_bytes = 0;
  double rtt_us = 0;
  PSBENCH_FIELDS(limited_share, buffer_bytes, rtt_us)
};

struct SendBuffer {
  static constexpr Cause kCause = Cause::Window;
  double buffer_bytes = 0;
  double in_flight_bytes = 0;
  double rtt_us = 0;
  PSBENCH_FIELDS(buffer_bytes, in_flight_bytes, rtt_us)
};

struct CreditWindow {
  static constexpr Cause kCause = Cause::Window;
  double window_bytes = 0;
  double stalls_per_s = 0;
  double waiting_share = 0;
  PSBENCH_FIELDS(window_bytes, stalls_per_s, waiting_share)
};

struct RoundTrips {
  static constexpr Cause kCause = Cause::Window;
  double latency_us = 0;
  double min_rtt_us = 0;
  PSBENCH_FIELDS(latency_us, min_rtt_us)
};

struct SmallMessages {
  static constexpr Cause kCause = Cause::Messages;
  double message_bytes = 0;
  double messages_per_s = 0;
  PSBENCH_FIELDS(message_bytes, messages_per_s)
};

struct Crowded {
  static constexpr Cause kCause = Cause::Cores;
  double busy_threads = 0;
  double cpus = 0;
  double cpu_load = 0;  ///< The share of those CPUs' time that the tasks used.
  PSBENCH_FIELDS(busy_threads, cpus, cpu_load)
};

struct Adding {
  static constexpr Cause kCause = Cause::Add;
  double adding_share = 0;
  PSBENCH_FIELDS(adding_share)
};

struct Copying {
  static constexpr Cause kCause = Cause::Copy;
  double moving_share = 0;
  double adding_share = 0;
  double verifying_share = 0;
  std::string role;
  PSBENCH_FIELDS(moving_share, adding_share, verifying_share)
};

struct Verifying {
  static constexpr Cause kCause = Cause::Verification;
  double verifying_share = 0;
  double moving_share = 0;
  double adding_share = 0;
  std::string role;
  PSBENCH_FIELDS(verifying_share, moving_share, adding_share)
};

struct GpuStaging {
  static constexpr Cause kCause = Cause::Copy;
  double busy_share = 0;
  PSBENCH_FIELDS(busy_share)
};

struct GpuSwitching {
  static constexpr Cause kCause = Cause::SharedGpu;
  double memory_load = 0;  ///< The share of the GPU's memory bandwidth that the payload needs.
  double message_us = 0;
  PSBENCH_FIELDS(memory_load, message_us)
};

/// The ends wait and the RTT is raised, either by a queue or by a receiver that ACKs late.
struct UnclearQueue {
  static constexpr Cause kCause = Cause::Unknown;
  double rtt_us = 0;
  double min_rtt_us = 0;
  double rtt_deviation_us = 0;
  double lost_share = 0;
  double waiting_share = 0;
  bool short_of_cpu = false;
  PSBENCH_FIELDS(rtt_us, min_rtt_us, rtt_deviation_us, lost_share, waiting_share)
};

/// The ends wait, and are short of CPU too, on a network whose queues no counter shows.
struct UnseenPath {
  static constexpr Cause kCause = Cause::Unknown;
  double waiting_share = 0;
  PSBENCH_FIELDS(waiting_share)
};

/// No rule matched. The members say how the receiver spent its time.
struct Nothing {
  static constexpr Cause kCause = Cause::Unknown;
  double moving_share = 0;
  double adding_share = 0;
  double verifying_share = 0;
  double waiting_share = 0;
  PSBENCH_FIELDS(moving_share, adding_share, verifying_share, waiting_share)
};

}  // namespace finding

using Finding =
    std::variant<finding::Nothing, finding::Throttled, finding::CpuTaken, finding::FullNic,
                 finding::StandingQueue, finding::Backpressure, finding::Retransmissions,
                 finding::RdmaRetries, finding::LinkErrors, finding::ReceiveWindow,
                 finding::SendBuffer, finding::CreditWindow, finding::RoundTrips,
                 finding::SmallMessages, finding::Crowded, finding::Adding, finding::Copying,
                 finding::GpuStaging, finding::GpuSwitching, finding::Verifying,
                 finding::UnclearQueue, finding::UnseenPath>;

inline Cause cause_of(const Finding& found) {
  return std::visit([](const auto& each) { return each.kCause; }, found);
}

}  // namespace psbench::results
