#pragma once

#include <optional>

#include "psbench/results/analysis/ceilings.h"
#include "psbench/results/analysis/findings.h"

namespace psbench::results {

struct Diagnosis {
  Finding finding;
  std::optional<Ceiling> ceiling;
};

/// What holds a case back, by the rules in docs/diagnosis.md. Nothing for a case without a rate or
/// without its roles' costs.
std::optional<Diagnosis> diagnose(const Case& measured);

/// A quota or a neighbour that took enough of the median repetition's CPU time to lower its rate.
std::optional<Finding> find_disturbance(const Case& measured);

/// Of the repetitions, however few.
std::size_t count_disturbed(const Case& measured);

}  // namespace psbench::results
