#pragma once

#include <optional>

#include "psbench/results/analysis/ceilings.h"
#include "psbench/results/analysis/findings.h"

namespace psbench::results {

struct Diagnosis {
  Finding finding;
  std::optional<Ceiling> ceiling;
};

/// Finds the bottleneck by the rules in docs/reference/diagnosis.md. Returns nothing for a case
/// without a rate or without its roles' costs.
std::optional<Diagnosis> diagnose(const Case& measured);

/// Finds a quota or a neighbour that took enough of the median repetition's CPU time to lower its
/// rate. Returns nothing if a link is or may be saturated, since the tasks then have time to spare.
std::optional<Finding> find_disturbance(const Case& measured);

/// Counts the repetitions that were short of CPU, even a minority. Returns 0 if a link is
/// saturated.
std::size_t count_disturbed(const Case& measured);

}  // namespace psbench::results
