#pragma once

#include <string>

#include "psbench/results/model.h"

namespace psbench::bench {

/// Replaces a planned document by an earlier attempt's file, if there is one. Throws UsageError if
/// that is from another sweep.
void resume(const std::string& file, results::Document& document);

}  // namespace psbench::bench
