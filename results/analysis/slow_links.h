// What the rates of single links say about hosts.
#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

bool spans_hosts(const Case& measured);

/// The hosts and links that were far slower than the rest, slowest first.
std::vector<SlowPart> find_slow_parts(const Case& measured);

}  // namespace psbench::results
