#pragma once

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// The life of a server or worker process: one repetition or a soak, step by step as its agent
/// says.
void run_task_process(Channel& agent);

}  // namespace psbench::bench
