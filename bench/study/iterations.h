// How many operations a repetition times, when the user has not said.
#pragma once

#include <functional>

#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Runs trials to choose the iterations of a spec and its case, so that a repetition takes
/// `seconds`. With 0, it takes 0.1 s and has at least the default number. `measure` must add a
/// repetition or change the status. The case keeps the last trial if that had a suitable length.
void size_iterations(CaseSpec& spec, results::Case& sized, double seconds,
                     const std::function<void(results::Case&)>& measure);

}  // namespace psbench::bench
