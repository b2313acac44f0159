#pragma once

#include <functional>
#include <optional>

#include "psbench/bench/spec/case_spec.h"
#include "psbench/results/format/document.h"

namespace psbench::bench {

/// Runs one launch of a case. It returns nothing if that failed or was skipped.
using SizeTrial = std::function<std::optional<results::Repetition>(const CaseSpec& trial)>;

/// Chooses the vector's size, the operations in flight and the chunk from a few short trials, so
/// that a timed launch keeps any link full and still ends on time. It leaves what the user has set.
std::optional<CaseSpec> size_vector(const CaseSpec& spec, const SizeTrial& measure);

}  // namespace psbench::bench
