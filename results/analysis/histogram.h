#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "psbench/base/fields.h"
#include "psbench/results/format/latency.h"

namespace psbench::results {

/// A percentile needs so many samples that at least one lies beyond it.
constexpr std::uint64_t kSamplesForP90 = 10;
constexpr std::uint64_t kSamplesForP999 = 1000;

/// Counts durations in bins under 1% wide, in constant space however long the run. It allocates its
/// bins only when it gets its first value.
class Histogram {
 public:
  /// The bins in use, for sending between processes.
  struct Sparse {
    std::map<std::uint32_t, std::uint64_t> counts;
    std::uint64_t min = 0;
    std::uint64_t max = 0;
    double sum = 0;
    PSBENCH_FIELDS(counts, min, max, sum)
  };

  // This is inline because it runs on the data path, and this folder is barely optimised.
  void record(std::uint64_t nanoseconds) {
    if (counts_.empty()) allocate_bins();
    ++counts_[bin_of(std::min(nanoseconds, kLongest))];
    min_ = std::min(min_, nanoseconds);
    max_ = std::max(max_, nanoseconds);
    sum_ += static_cast<double>(nanoseconds);
  }
  void merge(const Sparse& other);
  /// Merges a histogram of a result file. `exact` supplies its min, mean and max.
  void merge(const LatencyHistogram& stored, const Latency& exact);
  /// Forgets the values, and keeps the memory.
  void clear();

  [[nodiscard]] Sparse sparse() const;
  [[nodiscard]] LatencyHistogram stored() const;

  [[nodiscard]] std::uint64_t count() const;
  /// The smallest duration that this share of the values does not exceed, to within 0.4%.
  [[nodiscard]] double quantile(double share) const;
  [[nodiscard]] Latency latency_us() const;
  /// Returns 1 - median / mean, the share of the total time that is due to slow outliers. Returns
  /// nothing if there are no values.
  [[nodiscard]] std::optional<double> stalled_share() const;

 private:
  // A value's bin is its top kBinBits bits, and how far they were shifted.
  static constexpr int kBinBits = 8;
  static constexpr std::uint64_t kBinsPerOctave = 1 << (kBinBits - 1);
  static constexpr std::uint64_t kLongest = (1ULL << 46) - 1;  // 19 hours

  static std::uint64_t bin_of(std::uint64_t value) {
    const int shift = std::max(0, static_cast<int>(std::bit_width(value)) - kBinBits);
    return shift * kBinsPerOctave + (value >> shift);
  }
  static double middle_of(std::uint64_t bin);
  void allocate_bins();

  std::vector<std::uint64_t> counts_;
  std::uint64_t min_ = UINT64_MAX;
  std::uint64_t max_ = 0;
  double sum_ = 0;
};

}  // namespace psbench::results
