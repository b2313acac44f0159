// What a check's figures say of the fleet as a whole.
#pragma once

#include <optional>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

using PairFigure = std::optional<double> PairFigures::*;

/// Returns the nearest-rank quantile over the pairs that have the figure, or nothing if none has.
std::optional<double> quantile_of(const std::vector<PairFigures>& pairs, PairFigure figure,
                                  double share = 0.5);

/// The hosts whose kernel, memlock limit or NIC on some rail differs from the majority's.
std::vector<HostDifference> differences_among(const std::vector<Host>& hosts,
                                              const std::vector<Rail>& rails);

/// Returns the hosts that a finding blames on their own, except those whose name is unknown.
std::vector<std::string> hosts_at_fault(const Document& document);

}  // namespace psbench::results
