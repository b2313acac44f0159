#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

inline const std::vector<std::string> kCheckFormats{"table", "json",     "html",
                                                    "junit", "markdown", "csv"};

/// For a document that has a `check`.
std::string render_check(const Document& document, const std::string& format);

}  // namespace psbench::results
