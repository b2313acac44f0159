#pragma once

#include <cstdint>
#include <functional>

#include "psbench/bench/study/iterations.h"
#include "psbench/bench/study/runner.h"

namespace psbench::bench {

struct SamplingSettings {
  std::uint64_t repetitions = 0;  ///< The least, if there is a precision.
  std::uint64_t seed = 0;
  double min_seconds = 0;     ///< The length of a repetition; see size_iterations().
  double precision = 0;       ///< The widest half of an interval, over its median. 0 asks for none.
  double budget_seconds = 0;  ///< After which no repetition is started for precision's sake.
  std::size_t ceiling_samples = 0;
};

/// Measures a document's planned cases in rounds, one repetition of each in a shuffled order, so
/// that the machine's drift favours none. Repetitions that are there already count. The document
/// is fit to save whenever `changed` is called, and when Interrupted is thrown. Its first cases are
/// those of `specs`.
void sample_cases(const SamplingSettings& settings, Runner& runner,
                  const std::vector<CaseSpec>& specs, results::Document& document,
                  const std::function<void(const results::Case&)>& changed);

/// For a case whose repetitions, each verified, are all in.
void mark_finished(results::Case& measured);

}  // namespace psbench::bench
