#pragma once

#include "psbench/bench/control/channel.h"

namespace psbench::bench {

/// A guest is a client of `psbench serve`, who has no account on this host.
enum class Trust : std::uint8_t { Owner, Guest };

/// Serves one coordinator until it hangs up: starts, pins and watches this host's tasks, and
/// forwards their messages. Throws protocol::ChannelError if the coordinator falls silent, or has
/// not sent Hello after `start_seconds`.
void run_agent(Channel& coordinator, double start_seconds, Trust trust = Trust::Owner);

}  // namespace psbench::bench
