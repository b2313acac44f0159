#pragma once

#include "psbench/bench/spec/case_spec.h"

namespace psbench::bench {

/// Reads or generates the case's schedule, and fills in what follows from it. `ranks_given` says
/// whether the user chose the case's workers. Throws UsageError or FileError.
void add_schedule(CaseSpec& spec, bool ranks_given);

}  // namespace psbench::bench
