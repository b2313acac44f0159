#pragma once

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// Serves one coordinator until it hangs up: starts, places and watches this host's tasks, and
/// passes their messages on. Throws protocol::ChannelError if the coordinator falls silent, or
/// has not greeted it after `start_seconds`.
void run_agent(Channel& coordinator, double start_seconds);

}  // namespace psbench::bench
