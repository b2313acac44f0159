// The parts of a result that describe latency, and the load under which it was measured.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "psbench/base/fields.h"

namespace psbench::results {

/// An imported case has only the statistics that its tool printed.
struct Latency {
  std::optional<double> p50;
  std::optional<double> p99;
  std::optional<double> max;
  std::optional<double> min;
  std::optional<double> mean;
  std::optional<double> p999;
  std::optional<double> p90;
  PSBENCH_FIELDS(min, mean, p50, p90, p99, p999, max)
};

/// All histograms have the same bins, so adding the counts of equal `ns` merges them.
struct LatencyHistogram {
  std::vector<std::uint64_t> ns;  ///< The middle of each bin that is in use, in ascending order.
  std::vector<std::uint64_t> counts;
  PSBENCH_FIELDS(ns, counts)
};

/// The outcome of --rate.
struct OpenLoop {
  double offered_per_s = 0;  ///< The operations that all workers together were to start.
  Latency lateness_us;       ///< How long after an operation was due the generator woke up for it.
  bool overloaded = false;
  PSBENCH_FIELDS(offered_per_s, lateness_us, overloaded)
};

/// A case's figures without its --background.
struct Alone {
  double mb_per_s = 0;
  std::optional<Latency> latency_us;
  std::optional<LatencyHistogram> latency_histogram;
  PSBENCH_FIELDS(mb_per_s, latency_us, latency_histogram)
};

/// A case's figures under load, divided by those that it has alone.
struct LoadFactors {
  double mb_per_s = 0;
  double p50 = 0;
  double p99 = 0;
  PSBENCH_FIELDS(mb_per_s, p50, p99)
};

/// The outcome of --background. Its rates cover the foreground's timed part.
struct Background {
  std::string name;
  bool verified = false;
  double mb_per_s = 0;
  std::optional<double> busbw_mb_per_s;
  std::optional<std::vector<double>> worker_shares;
  std::optional<double> fairness;
  Alone alone;
  std::optional<LoadFactors> factor;
  PSBENCH_FIELDS(name, verified, mb_per_s, busbw_mb_per_s, worker_shares, fairness, alone, factor)
};

}  // namespace psbench::results
