#pragma once

#include <string>
#include <vector>

#include "psbench/results/format/document.h"

namespace psbench::results {

struct History {
  std::vector<Document>
      runs;  ///< By date, then file name. Each has a label: by default its file's name.
  std::vector<std::string> warnings;  ///< For the files that could not be read.
  std::vector<std::string> files;     ///< Those that were read.
};

/// Reads a folder's .json files, but for `except`. Throws FileError if none is a result file.
History read_history(const std::string& folder, const std::string& except = "");

}  // namespace psbench::results
