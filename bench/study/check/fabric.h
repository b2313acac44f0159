#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/patterns/pairs/pairings.h"
#include "psbench/results/format/check.h"

namespace psbench::bench {

enum class Traffic : std::uint8_t {
  Pings,    ///< One small message at a time: latency, and a first sign of loss.
  Trickle,  ///< Too little in flight to fill any queue, so that what is lost is a fault.
  Bulk,
  Load,  ///< Bulk with pings beside it. A host may be in two pairs.
};

/// One rail of a fleet, as far as a check can try it.
class Fabric {
 public:
  virtual ~Fabric() = default;

  /// Runs the pairs at the same time, and gives each one's figures or its failure, without names.
  virtual std::vector<results::PairFigures> measure(const Pairing& pairs, Traffic traffic) = 0;
  /// False for a host that is lost, or has no NIC on this rail.
  [[nodiscard]] virtual bool has(std::uint32_t host) const = 0;
};

}  // namespace psbench::bench
