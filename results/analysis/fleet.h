// What a check's figures say of the fleet as a whole.
#pragma once

#include <optional>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

using PairFigure = std::optional<double> PairFigures::*;

/// By nearest rank, among the pairs that have the figure; nothing if none has.
std::optional<double> quantile_of(const std::vector<PairFigures>& pairs, PairFigure figure,
                                  double share = 0.5);

/// The hosts whose kernel, memlock limit or NIC on some rail differs from the majority's.
std::vector<HostDifference> differences_among(const std::vector<Host>& hosts,
                                              const std::vector<Rail>& rails);

/// Those that a finding blames alone, and that have a real name.
std::vector<std::string> hosts_at_fault(const Document& document);

}  // namespace psbench::results
