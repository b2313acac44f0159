#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

namespace psbench::results {

/// Writes a new file of TensorBoard events in a folder. Writing throws WriteError.
class TensorBoardLog {
 public:
  explicit TensorBoardLog(const std::filesystem::path& folder);

  /// Throws if the folder could not be made or written to. Changes nothing.
  static void check(const std::filesystem::path& folder);

  /// Each name is shown under "psbench/".
  void add(std::uint64_t step, const std::map<std::string, double>& scalars);

 private:
  void write_event(const std::string& fields);

  std::filesystem::path path_;
  std::ofstream file_;
};

}  // namespace psbench::results
