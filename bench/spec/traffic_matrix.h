// The table of --matrix, in the format of nccl-tests' alltoallv_perf and of NIXL's KVBench.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace psbench::bench {

struct TrafficMatrix {
  /// The words from each row's rank to each column's, rounded up. The diagonal is zero.
  std::vector<std::vector<std::uint64_t>> words;
  bool rounded = false;  ///< Whether some size was not a whole number of words.

  /// Returns the mean number of words that a rank sends, rounded up.
  [[nodiscard]] std::uint64_t mean_words() const;
  /// It depends only on the sizes, and not on how the file spells them.
  [[nodiscard]] std::string checksum() const;
  /// Scales the matrix to another mean. An entry above zero stays above zero.
  [[nodiscard]] TrafficMatrix scaled_to(std::uint64_t mean) const;
};

/// Both functions throw UsageError. find_matrix() reads each file only once.
TrafficMatrix parse_matrix(const std::string& text);
const TrafficMatrix& find_matrix(const std::string& file);

}  // namespace psbench::bench
