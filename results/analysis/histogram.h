#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/results/format/document.h"

namespace psbench::results {

/// Counts durations in bins under 1% wide, in constant space however long the run.
class Histogram {
 public:
  /// The bins in use, for sending between processes.
  struct Sparse {
    std::map<std::uint32_t, std::uint64_t> counts;
    std::uint64_t max = 0;
    PSBENCH_FIELDS(counts, max)
  };

  Histogram();

  void record(std::uint64_t nanoseconds);
  void merge(const Sparse& other);
  [[nodiscard]] Sparse sparse() const;

  /// The smallest duration that this share of the values does not exceed, to within 0.4%.
  [[nodiscard]] double quantile(double share) const;
  [[nodiscard]] Latency latency_us() const;
  /// Returns 1 - median / mean, the share of the total time that is due to slow outliers. Returns
  /// nothing if there are no values.
  [[nodiscard]] std::optional<double> stalled_share() const;

 private:
  std::vector<std::uint64_t> counts_;
  std::uint64_t max_ = 0;
};

}  // namespace psbench::results
