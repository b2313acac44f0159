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
/// Nothing if a link is full, or may be, since the tasks then have time to spare.
std::optional<Finding> find_disturbance(const Case& measured);

/// The repetitions that were short of CPU, however few. They count as none while a link is full.
std::size_t count_disturbed(const Case& measured);

}  // namespace psbench::results
