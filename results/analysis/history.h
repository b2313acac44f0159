#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

struct History {
  /// The runs are sorted by date, then by file name. A run's label defaults to its file's name.
  std::vector<Document> runs;
  std::vector<std::string> warnings;  ///< One warning for each unreadable file.
  std::vector<std::string> files;     ///< The files that were read.
};

/// Reads a folder's .json files other than `except`. Throws FileError if none is a result file.
History read_history(const std::string& folder, const std::string& except = "");

}  // namespace psbench::results
