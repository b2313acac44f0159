#include "psbench/results/analysis/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace psbench::results {

double Histogram::middle_of(std::uint64_t bin) {
  const std::uint64_t shift = std::max<std::uint64_t>(bin / kBinsPerOctave, 1) - 1;
  const std::uint64_t low = (bin - shift * kBinsPerOctave) << shift;
  return static_cast<double>(low) + static_cast<double>((1ULL << shift) - 1) / 2;
}

void Histogram::allocate_bins() { counts_.resize(bin_of(kLongest) + 1); }

void Histogram::merge(const Sparse& other) {
  if (other.counts.empty()) return;
  allocate_bins();
  for (const auto& [bin, count] : other.counts) counts_.at(bin) += count;
  min_ = std::min(min_, other.min);
  max_ = std::max(max_, other.max);
  sum_ += other.sum;
}

void Histogram::merge(const LatencyHistogram& stored, const Latency& exact) {
  const auto in_ns = [](double us) -> std::uint64_t {
    return std::llround(std::clamp(us * 1e3, 0.0, static_cast<double>(kLongest)));
  };
  Sparse other{.min = in_ns(exact.min.value_or(0)), .max = in_ns(exact.max.value_or(HUGE_VAL))};
  for (std::size_t i = 0; i < std::min(stored.ns.size(), stored.counts.size()); ++i) {
    other.counts[bin_of(std::min(stored.ns[i], kLongest))] += stored.counts[i];
    other.sum += static_cast<double>(stored.counts[i]) *
                 (exact.mean ? *exact.mean * 1e3 : static_cast<double>(stored.ns[i]));
  }
  merge(other);
}

void Histogram::clear() {
  std::ranges::fill(counts_, 0);
  min_ = UINT64_MAX;
  max_ = 0;
  sum_ = 0;
}

Histogram::Sparse Histogram::sparse() const {
  Sparse used{.min = std::min(min_, max_), .max = max_, .sum = sum_};
  for (std::uint32_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] > 0) used.counts[bin] = counts_[bin];
  }
  return used;
}

LatencyHistogram Histogram::stored() const {
  LatencyHistogram bins;
  for (const auto& [bin, count] : sparse().counts) {
    bins.ns.push_back(std::llround(middle_of(bin)));
    bins.counts.push_back(count);
  }
  return bins;
}

std::uint64_t Histogram::count() const { return std::reduce(counts_.begin(), counts_.end()); }

double Histogram::quantile(double share) const {
  const std::uint64_t total = count();
  const double rank = std::ceil(share * static_cast<double>(total));
  const auto max = static_cast<double>(max_);
  std::uint64_t seen = 0;
  for (std::uint64_t bin = 0; bin < counts_.size() && rank < static_cast<double>(total); ++bin) {
    seen += counts_[bin];
    if (static_cast<double>(seen) >= rank && seen > 0)
      return std::min(std::max(middle_of(bin), static_cast<double>(min_)), max);
  }
  return max;
}

Latency Histogram::latency_us() const {
  Latency latency{
      .p50 = quantile(0.5) / 1e3, .p99 = quantile(0.99) / 1e3, .max = quantile(1) / 1e3};
  const std::uint64_t samples = count();
  if (samples == 0) return latency;
  latency.min = static_cast<double>(min_) / 1e3;
  latency.mean = sum_ / static_cast<double>(samples) / 1e3;
  if (samples >= kSamplesForP90) latency.p90 = quantile(0.9) / 1e3;
  if (samples >= kSamplesForP999) latency.p999 = quantile(0.999) / 1e3;
  return latency;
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
