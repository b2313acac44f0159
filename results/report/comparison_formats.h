#pragma once

#include <string>
#include <vector>

#include "psbench/results/analysis/comparison.h"

namespace psbench::results {

inline const std::vector<std::string> kComparisonFormats{"table", "json", "markdown", "junit"};

/// With `strict`, JUnit counts an inconclusive case as a failure.
std::string render_comparison(const Comparison& comparison, const std::string& format, bool strict);

/// "+1.2%".
std::string format_change(double change);

}  // namespace psbench::results
