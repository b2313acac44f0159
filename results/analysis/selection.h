// Pairs up cases that differ in a transport, an option or a parameter, for comparison.
#pragma once

#include <array>
#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

struct Selection {
  Document document;
  /// A transport, a case's name, or settings such as "transport=tcp,tcp.send=copy".
  std::string selector;
};

/// Pairs the selected cases that agree in every setting which the selectors do not name. Returns
/// two documents with the same names in the same order. Throws UsageError if there is no pair, or
/// if the pairing is ambiguous.
std::array<Document, 2> pair_cases(const Selection& baseline, const Selection& candidate);

}  // namespace psbench::results
