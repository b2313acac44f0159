#pragma once

#include <string>

#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Replaces a planned document by an earlier attempt's file. Throws UsageError if
/// that is from another sweep.
void resume(const std::string& file, results::Document& document);

}  // namespace psbench::bench
