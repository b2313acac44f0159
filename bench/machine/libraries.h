#pragma once

#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Tells which shared libraries a process really uses. Create it before any module is loaded.
class LoadedLibraries {
 public:
  LoadedLibraries();

  /// Maps the file name under which each library was loaded to its real path. It leaves out the
  /// system libraries that the program itself links, which would only lengthen every result.
  [[nodiscard]] results::Facts list() const;

 private:
  results::Facts system_libraries_;
};

}  // namespace psbench::bench
