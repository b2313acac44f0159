#pragma once

#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

std::string to_json_text(const Document& document);

/// The same text from the cases' own, so that one that has not changed need not be written anew.
std::string to_json_text(const Case& one);
std::string to_json_text(const Document& document, const std::vector<std::string>& cases);

/// Throws FileError, which begins with `name`. The cases come without their rates, which are
/// worked out anew from the repetitions.
Document from_json_text(const std::string& text, const std::string& name);

}  // namespace psbench::results
