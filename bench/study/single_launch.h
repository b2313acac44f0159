#pragma once

#include <optional>

#include "psbench/bench/control/coordinator.h"
#include "psbench/bench/spec/case_spec.h"
#include "psbench/bench/study/interval_rates.h"

namespace psbench::bench {

/// How often a launch that runs by the clock reports its rate, and to whom.
struct IntervalReports {
  double seconds = 0;  ///< If this is 0, the launch has no intervals.
  OnInterval on_interval;
};

/// Launches a case once, beside its background if it has one, and adds the repetition. Returns
/// false instead if a pause has spoiled the figures. Throws as the Coordinator does.
bool launch_once(Coordinator& coordinator, const CaseSpec& spec, Deployment deployment,
                 std::optional<Deployment> background, const IntervalReports& reports,
                 results::Case& measured);

}  // namespace psbench::bench
