#pragma once

#include <string>

#include "psbench/bench/traces/job_schedule.h"

namespace psbench::bench {

/// Reads a schedule, a trace, or a folder with a trace for each rank. Any of the files may be
/// gzipped. `ranks_if_unknown` is 0 if the user has not said. Throws UsageError or FileError.
JobSchedule read_replay(const std::string& path, std::uint32_t ranks_if_unknown);

}  // namespace psbench::bench
