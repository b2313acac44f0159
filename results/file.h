#pragma once

#include <string>

#include "psbench/results/model.h"

namespace psbench::results {

std::string to_json_text(const Document& document);

/// Throws FileError, which begins with `name`. The figures of a case that has not failed are
/// worked out anew from its repetitions.
Document parse_document(const std::string& text, const std::string& name);
Document read_document(const std::string& file);

}  // namespace psbench::results
