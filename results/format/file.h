#pragma once

#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

std::string to_json_text(const Document& document);

/// These overloads serialise each case separately, so that the text of an unchanged one can be
/// reused.
std::string to_json_text(const Case& one);
std::string to_json_text(const Document& document, const std::vector<std::string>& cases);

/// Throws FileError, whose message begins with `name`. The cases' rates are left empty, since they
/// are recomputed from the repetitions.
Document from_json_text(const std::string& text, const std::string& name);

}  // namespace psbench::results
