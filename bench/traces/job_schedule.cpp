#include "psbench/bench/traces/job_schedule.h"

#include "psbench/bench/patterns/schedule/simulation.h"

namespace psbench::bench {

JobSchedule::JobSchedule(const Schedule& made, std::vector<std::string> remarks)
    : schedule(made), notes(std::move(remarks)) {
  check_for_deadlock(*schedule);
}

}  // namespace psbench::bench
