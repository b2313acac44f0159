// Finds the slow host or hop where tasks wait for each other, so that all links end up at the same
// rate. Data waits on a slow link, while any other link lacks data for much of the time.
#pragma once

#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

/// A hop has the sending and the receiving host. It stands for a host whose only link in one
/// direction is slow, unless the case's `slow_when_reversed` tells the two apart.
std::vector<SlowPart> find_blocking_parts(const Case& measured);

}  // namespace psbench::results
