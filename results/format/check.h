// What `psbench check` adds to a result file. docs/check.md defines each key.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::results {

namespace kind {
constexpr const char* kUnreachable = "unreachable";
constexpr const char* kCorrupt = "corrupt";
constexpr const char* kLossy = "lossy";
constexpr const char* kSlow = "slow";
constexpr const char* kLatency = "latency";
constexpr const char* kCongested = "congested";
constexpr const char* kUnstable = "unstable";
}  // namespace kind

namespace direction {
constexpr const char* kIn = "in";
constexpr const char* kOut = "out";
constexpr const char* kBoth = "both";  // Here "both" is a direction, not the strategy.
}  // namespace direction

namespace pair_end {
constexpr const char* kSender = "sender";
constexpr const char* kReceiver = "receiver";
}  // namespace pair_end

/// What was measured from one host to another.
struct PairFigures {
  std::string from;
  std::string to;
  std::optional<double> mb_per_s;
  std::optional<double> latency_us;  ///< The median round trip of a small message.
  /// The shares of the sender's packets that were lost. `loss` is measured with too little in
  /// flight to fill a queue.
  std::optional<double> loss;
  std::optional<double> full_rate_loss;
  std::optional<std::uint64_t> lost_packets;  ///< The count behind `loss`, unless it is 0.
  std::optional<std::uint64_t> lost_replies;
  std::optional<std::string> failure;
  std::optional<bool> corrupt;
  std::optional<bool> short_of_cpu;
  std::optional<std::uint32_t> pairing;  ///< Under load, pairs with the same number ran together.
  std::optional<double> min_latency_us;
  std::optional<std::uint64_t> packets;  ///< The size of the sample behind `loss`.
  /// The share of the time in which the traffic waited for a CPU. It is set with `short_of_cpu`.
  std::optional<double> cpu_wait;
  std::optional<bool> stalled;            ///< The failure is a timeout.
  std::optional<std::string> crashed;     ///< The end whose task died.
  std::optional<bool> corrupt_reply;      ///< The damaged data was on its way back to the sender.
  std::optional<std::string> unmeasured;  ///< Why there are no figures, if no host is at fault.
  std::optional<bool> bypassed;           ///< The data did not cross the rail.
  std::optional<std::string> date;
  PSBENCH_FIELDS(from, to, mb_per_s, latency_us, loss, full_rate_loss, lost_packets, lost_replies,
                 failure, corrupt, short_of_cpu, pairing, min_latency_us, packets, cpu_wait,
                 stalled, crashed, corrupt_reply, unmeasured, bypassed, date)
};

/// One NIC of each host.
struct Rail {
  std::string name;
  std::map<std::string, std::string> nics;  ///< The key is the host's name.
  std::uint64_t vector_bytes = 0;
  std::vector<PairFigures> pairs;  ///< Each pair's best rate and latency without load.
  std::vector<PairFigures> retests;
  std::vector<PairFigures> loaded;
  std::vector<PairFigures> failures;       ///< Every measurement that failed, in order.
  std::optional<double> healthy_mb_per_s;  ///< The rate that pairs are judged against.
  PSBENCH_FIELDS(name, nics, vector_bytes, pairs, retests, loaded, failures, healthy_mb_per_s)
};

struct FleetFinding {
  std::string kind;
  std::vector<std::string> hosts;
  std::string direction = direction::kBoth;
  std::optional<std::string> nic;
  std::optional<std::string> rail;  ///< Set if the fault is on only some of several rails.
  std::optional<std::vector<std::vector<std::string>>> groups;
  std::map<std::string, double> evidence;
  std::optional<std::string> reason;
  std::string sentence;
  PSBENCH_FIELDS(kind, hosts, direction, nic, rail, groups, evidence, reason, sentence)
};

/// Hosts that differ from the majority in one property.
struct HostDifference {
  std::string property;
  std::string value;
  std::string usual;
  std::vector<std::string> hosts;
  PSBENCH_FIELDS(property, value, usual, hosts)
};

/// What the check could neither pass nor fail. It blames no host.
struct Unchecked {
  std::vector<std::string> hosts;
  std::optional<std::string> rail;
  std::string sentence;
  PSBENCH_FIELDS(hosts, rail, sentence)
};

struct Check {
  std::string transport;
  bool finished = false;
  std::optional<std::string> emulated;
  std::vector<std::string> notes;
  std::vector<HostDifference> differences;
  std::vector<Rail> rails;
  std::vector<Unchecked> unchecked;
  PSBENCH_FIELDS(transport, finished, emulated, notes, differences, rails, unchecked)
};

}  // namespace psbench::results
