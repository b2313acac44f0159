#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/patterns/pairs/pairings.h"
#include "psbench/results/format/check.h"
#include "psbench/results/format/counters.h"

namespace psbench::bench {

enum class Traffic : std::uint8_t {
  Pings,         ///< One small message at a time: latency, and a first sample of loss.
  SmallPackets,  ///< Many small messages at a time, for a large sample of loss.
  Trickle,       ///< Full-size packets, but too few in flight to fill any queue.
  Bulk,
  Load,          ///< Bulk with pings beside it. A host may be in two pairs.
  Crossing,      ///< Bulk that shares a link, and so is timed for longer and may finish late.
  Reach,         ///< One full-size packet, and then bulk.
  PatientReach,  ///< Like Reach, but a stall counts only after the whole timeout.
};

inline bool is_bulk(Traffic traffic) { return traffic >= Traffic::Bulk; }

/// The most that the pair could have reached with enough CPU time; 0 if it has no rate.
inline double rate_ceiling(const results::PairFigures& figures) {
  return figures.mb_per_s.value_or(0) / (1 - figures.cpu_wait.value_or(0));
}

/// Returns the ceiling if every wait for a CPU stalled the pair, even with TCP data outstanding.
inline double max_rate_ceiling(const results::PairFigures& figures) {
  return figures.max_cpu_wait ? figures.mb_per_s.value_or(0) / (1 - *figures.max_cpu_wait)
                              : rate_ceiling(figures);
}

/// What happened to a host outside the measurements of its pairs.
struct HostEvents {
  results::Counters link_events;     ///< How far each of its port's error counters rose.
  std::vector<std::string> crashes;  ///< The message of each crash.
};

/// A path that drops large packets, and carries small ones.
struct PathMtu {
  std::uint64_t bytes = 0;
  std::optional<std::uint64_t> interface_bytes;
};

/// One rail of a fleet, as the check measures it.
class Fabric {
 public:
  virtual ~Fabric() = default;

  /// Runs the pairs at the same time. Returns each one's figures or failure, without host names.
  virtual std::vector<results::PairFigures> measure(const Pairing& pairs, Traffic traffic) = 0;
  /// Returns false for a host that is lost, or has no NIC on this rail.
  [[nodiscard]] virtual bool has(std::uint32_t host) const = 0;
  /// Asks every host, and so also notices those that have been lost while idle.
  virtual std::map<std::uint32_t, HostEvents> poll_hosts() = 0;
  /// Returns nothing unless a packet's size decides whether it arrives.
  virtual std::optional<PathMtu> find_path_mtu(Pair pair) = 0;
};

}  // namespace psbench::bench
