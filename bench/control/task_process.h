#pragma once

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// Runs a server or worker process through one repetition or a soak, as its agent directs.
void run_task_process(Channel& agent);

}  // namespace psbench::bench
