// Whether the tasks wait for a queue on the path. Only TCP's round-trip time (RTT) shows one.
#pragma once

#include <cstdint>
#include <string>

#include "psbench/results/analysis/evidence.h"

namespace psbench::results {

/// What one sending host's connections show.
struct Queueing {
  /// The kinds are in ascending order of evidence for a saturated link.
  enum class Kind : std::uint8_t {
    None,     ///< The RTT is near its minimum, or the ends or stalls explain why it is not.
    Unclear,  ///< The RTT is raised, by a queue or by a receiver that acknowledges late.
    Standing
  };

  Kind kind = Kind::None;
  double rtt_us = 0;
  double min_rtt_us = 0;
  double deviation_us = 0;
};

/// Returns the strongest evidence from any host, since one saturated link slows a whole pattern.
Queueing find_queueing(const Evidence& evidence);

}  // namespace psbench::results
