// A case's figures always follow from its repetitions.
#pragma once

#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

void summarise(Case& measured);

/// These two throw FileError, which begins with the name. They summarise every case that has not
/// failed, whatever figures the file gave it, and add the warnings that it lacks.
Document parse_document(const std::string& text, const std::string& name);
Document read_document(const std::string& file);

}  // namespace psbench::results
