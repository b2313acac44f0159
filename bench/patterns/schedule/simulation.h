// Runs a schedule on a network that takes no time.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "psbench/bench/patterns/schedule/schedule.h"
#include "psbench/bench/patterns/workload.h"

namespace psbench::bench {

/// Throws UsageError, which names the ranks and their operations, if the schedule would deadlock or
/// its ranks disagree about an operation.
void check_for_deadlock(const Schedule& schedule);

/// What takes time in a step apart from the network.
struct Delays {
  double gap_factor = 1;  ///< Each compute gap lasts this many times as long as it should.
  std::optional<Straggler> straggler;
};

struct DelayTimes {
  double seconds = 0;  ///< The step's time includes the ranks' waits for each other's delays.
  /// Each rank's waits are added up by the indexes of TimeTotals.
  std::vector<std::map<std::uint32_t, double>> waits;
};

/// Returns the times of the mean of the first `steps` steps, if only the delays took time.
DelayTimes simulate_delays(const Schedule& schedule, std::uint64_t steps,
                           const Delays& delays = {});

}  // namespace psbench::bench
