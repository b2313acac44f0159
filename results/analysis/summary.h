// Computes a case's figures from its repetitions.
#pragma once

#include <string>

#include "psbench/results/format/document.h"

namespace psbench::results {

void summarise(Case& measured);

/// Both functions recompute the figures of every case that has not failed, and add any missing
/// warnings. They throw FileError, whose message begins with the file's name.
Document parse_document(const std::string& text, const std::string& name);
Document read_document(const std::string& file);

}  // namespace psbench::results
