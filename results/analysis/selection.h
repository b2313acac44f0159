// Sets cases against each other that differ in a transport, an option or a parameter.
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

/// The selected cases that are alike in all that the selectors do not name, as two documents with
/// the same names in the same order. Throws UsageError if there are none, or they pair in two ways.
std::array<Document, 2> pair_cases(const Selection& baseline, const Selection& candidate);

}  // namespace psbench::results
