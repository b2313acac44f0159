#pragma once

#include "psbench/bench/cluster/channel.h"

namespace psbench::bench {

/// Serves one coordinator until it hangs up: starts, places and watches this host's tasks, and
/// passes their messages on.
void run_agent(Channel& coordinator);

}  // namespace psbench::bench
