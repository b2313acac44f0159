#pragma once

#include <string>

#include "psbench/results/analysis/findings.h"
#include "psbench/results/format/document.h"

namespace psbench::results {

/// Says what to try next, in whole sentences. It names only flags that this case accepts and that
/// would change it, and so may be empty.
std::string advice_for(const Finding& found, const Case& measured);

}  // namespace psbench::results
