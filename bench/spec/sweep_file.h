#pragma once

#include <map>
#include <string>
#include <vector>

#include "psbench/bench/spec/sweep.h"

namespace psbench::bench {

struct SweepFile {
  /// Each group includes the file's defaults. A file without groups has one, named "".
  std::vector<std::pair<std::string, Grid>> groups;
  /// Flags that apply to the whole sweep, such as repetitions.
  std::map<std::string, std::string> settings;
};

/// Reads the YAML of docs/reference/running.md. Throws FileError, which names the line.
SweepFile read_sweep_file(const std::string& name);
SweepFile parse_sweep_file(const std::string& text, const std::string& name);

}  // namespace psbench::bench
