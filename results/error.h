#pragma once

#include <stdexcept>

namespace psbench::results {

/// A file that the user named cannot be read, understood or written.
struct FileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace psbench::results
