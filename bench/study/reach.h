// Asks the hosts which of their NICs reach each other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {

/// NICs on separate fabrics or rails can look alike, so only a connection shows reachability. This
/// tries the NICs of two agents, which may be the same, and keeps the largest group that reach each
/// other. Other agents keep the NICs of the same names. If no group works, nothing is dropped, and
/// the run itself will say why. It listens on `port`, or on any port if that is 0. Returns a note
/// on what was dropped. Throws RunFailure if an agent is lost.
std::optional<std::string> keep_nics_in_reach(Coordinator& coordinator, const CaseSpec& spec,
                                              std::size_t one, std::size_t other,
                                              std::uint16_t port,
                                              std::vector<protocol::Probed>& probes);

}  // namespace psbench::bench
