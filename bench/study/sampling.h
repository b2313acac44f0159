#pragma once

#include <cstdint>
#include <functional>

#include "psbench/bench/study/iterations.h"
#include "psbench/bench/study/runner.h"

namespace psbench::bench {

struct SamplingSettings {
  std::uint64_t repetitions = 0;  ///< This is a minimum if `precision` is set.
  std::uint64_t seed = 0;
  double min_seconds = 0;  ///< The length of a repetition; see size_iterations().
  /// The target half-width of the confidence interval, over the median; 0 sets no target.
  double precision = 0;
  double budget_seconds = 0;  ///< After this time, no repetition is added to reach `precision`.
  std::size_t ceiling_samples = 0;
};

/// Measures a document's planned cases in rounds, each with one repetition of every case in
/// shuffled order, so that drift favours none. Existing repetitions count. The document can be
/// saved whenever `changed` is called, and when Interrupted is thrown. Its first cases are those of
/// `specs`.
void sample_cases(const SamplingSettings& settings, Runner& runner,
                  const std::vector<CaseSpec>& specs, results::Document& document,
                  const std::function<void(const results::Case&)>& changed);

/// Marks a case as finished, once all of its repetitions have been measured and verified.
void mark_finished(results::Case& measured);

}  // namespace psbench::bench
