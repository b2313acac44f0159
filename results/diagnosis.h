#pragma once

#include <optional>

#include "psbench/results/model.h"

namespace psbench::results {

/// What holds a case back, by the rules in docs/reports.md. Nothing for a case without a rate or
/// without its roles' costs.
std::optional<Limit> diagnose(const Case& measured);

}  // namespace psbench::results
