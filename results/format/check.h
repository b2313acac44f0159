// What `psbench check` adds to a result file. docs/reference/check.md defines each key.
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

/// Keys of a NIC's facts. The first four tell it from all others.
namespace nic_fact {
constexpr const char* kAddress = "address";
constexpr const char* kMac = "mac";
constexpr const char* kGuid = "guid";
constexpr const char* kPci = "pci";  // Only hardware has it.
constexpr const char* kSaturated = "saturated_counters";
}  // namespace nic_fact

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
  std::optional<double> seconds;     ///< The time over which `mb_per_s` was measured.
  std::optional<double> busy_share;  ///< The share of that time in which the busier end worked.
  /// The share of that time in which the sender's InfiniBand port waited for credits.
  std::optional<double> xmit_wait;
  /// An upper bound for `cpu_wait`, which includes the waits while TCP had data outstanding.
  std::optional<double> max_cpu_wait;
  PSBENCH_FIELDS(from, to, mb_per_s, latency_us, loss, full_rate_loss, lost_packets, lost_replies,
                 failure, corrupt, short_of_cpu, pairing, min_latency_us, packets, cpu_wait,
                 stalled, crashed, corrupt_reply, unmeasured, bypassed, date, seconds, busy_share,
                 xmit_wait, max_cpu_wait)
};

/// Where a host's NIC is plugged in.
struct SwitchPort {
  std::string switch_;
  std::optional<std::string> port;
  std::optional<std::string> rack;
  PSBENCH_FIELDS(switch_, port, rack)
};

/// What a switch's uplink carried in one direction, with all of its hosts sending or receiving.
struct UplinkFigures {
  std::string switch_;
  std::string direction;
  std::uint32_t hosts = 0;
  double mb_per_s = 0;
  /// The hosts' healthy rates together over `mb_per_s`. It is absent unless the uplink was full.
  std::optional<double> oversubscription;
  PSBENCH_FIELDS(switch_, direction, hosts, mb_per_s, oversubscription)
};

/// One NIC of each host.
struct Rail {
  std::string name;
  std::map<std::string, std::string> nics;  ///< The key is the host's name.
  std::uint64_t vector_bytes = 0;
  std::vector<PairFigures> pairs;  ///< Each pair's best rate and latency without load.
  std::vector<PairFigures> retests;
  std::vector<PairFigures> loaded;
  std::vector<PairFigures> failures;           ///< Every measurement that failed, in order.
  std::optional<double> healthy_mb_per_s;      ///< The rate that pairs are judged against.
  std::map<std::string, SwitchPort> switches;  ///< The key is the host's name.
  std::vector<UplinkFigures> uplinks;
  std::vector<PairFigures> crossing;  ///< The pairs that loaded the uplinks.
  PSBENCH_FIELDS(name, nics, vector_bytes, pairs, retests, loaded, failures, healthy_mb_per_s,
                 switches, uplinks, crossing)
};

/// How a technician finds a host's NIC.
struct Location {
  std::string host;
  std::optional<std::string> nic;
  std::optional<std::string> address;
  std::optional<std::string> mac;
  std::optional<std::string> guid;
  std::optional<std::string> pci;
  std::optional<std::string> switch_;
  std::optional<std::string> port;
  std::optional<std::string> rack;
  PSBENCH_FIELDS(host, nic, address, mac, guid, pci, switch_, port, rack)
};

namespace switch_part {
constexpr const char* kUplink = "uplink";
constexpr const char* kPorts = "ports";
}  // namespace switch_part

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
  std::optional<std::string> switch_;  ///< The one switch that is to blame. `hosts` are behind it.
  std::optional<std::string> switch_part;
  /// The switches whose uplinks are to blame together, in the order of `groups`.
  std::optional<std::vector<std::string>> switches;
  std::vector<Location> locations;
  std::optional<std::string> retest;  ///< The command that checks it again after the repair.
  PSBENCH_FIELDS(kind, hosts, direction, nic, rail, groups, evidence, reason, sentence, switch_,
                 switch_part, switches, locations, retest)

  /// The host that it blames alone, if any.
  [[nodiscard]] std::optional<std::string> host_at_fault() const {
    return hosts.size() == 1 && !switch_part ? std::optional(hosts.front()) : std::nullopt;
  }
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
  std::optional<Rail> all_rails;  ///< Its pairs sent on all of the rails at once.
  PSBENCH_FIELDS(transport, finished, emulated, notes, differences, rails, unchecked, all_rails)
};

}  // namespace psbench::results
