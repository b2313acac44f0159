#include "psbench/results/analysis/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace psbench::results {
namespace {

// A value's bin is its top kBinBits bits, and how far they were shifted.
constexpr int kBinBits = 8;
constexpr std::uint64_t kBinsPerOctave = 1 << (kBinBits - 1);
constexpr std::uint64_t kLongest = (1ULL << 46) - 1;  // 19 hours

std::uint64_t bin_of(std::uint64_t value) {
  const int shift = std::max(0, static_cast<int>(std::bit_width(value)) - kBinBits);
  return shift * kBinsPerOctave + (value >> shift);
}

double middle_of(std::uint64_t bin) {
  const std::uint64_t shift = std::max<std::uint64_t>(bin / kBinsPerOctave, 1) - 1;
  const std::uint64_t low = (bin - shift * kBinsPerOctave) << shift;
  return static_cast<double>(low) + static_cast<double>((1ULL << shift) - 1) / 2;
}

}  // namespace

Histogram::Histogram() : counts_(bin_of(kLongest) + 1) {}

void Histogram::record(std::uint64_t nanoseconds) {
  ++counts_[bin_of(std::min(nanoseconds, kLongest))];
  max_ = std::max(max_, nanoseconds);
}

void Histogram::merge(const Sparse& other) {
  for (const auto& [bin, count] : other.counts) counts_.at(bin) += count;
  max_ = std::max(max_, other.max);
}

Histogram::Sparse Histogram::sparse() const {
  Sparse used{.max = max_};
  for (std::uint32_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] > 0) used.counts[bin] = counts_[bin];
  }
  return used;
}

double Histogram::quantile(double share) const {
  const std::uint64_t total = std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
  const auto rank = static_cast<std::uint64_t>(std::ceil(share * static_cast<double>(total)));
  const auto max = static_cast<double>(max_);
  std::uint64_t seen = 0;
  for (std::uint64_t bin = 0; rank < total; ++bin) {
    seen += counts_[bin];
    if (seen >= rank && seen > 0) return std::min(middle_of(bin), max);
  }
  return max;
}

Latency Histogram::latency_us() const {
  return {.p50 = quantile(0.5) / 1e3, .p99 = quantile(0.99) / 1e3, .max = quantile(1) / 1e3};
}

std::optional<double> Histogram::stalled_share() const {
  double count = 0;
  double sum = 0;
  for (const auto& [bin, values] : sparse().counts) {
    count += static_cast<double>(values);
    sum += static_cast<double>(values) * middle_of(bin);
  }
  if (sum <= 0) return std::nullopt;
  return std::max(0.0, 1 - count * quantile(0.5) / sum);
}

}  // namespace psbench::results
