#pragma once

#include <optional>
#include <string>

#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

/// Says why a client of `psbench serve` may not give this order. No order holds a program or a
/// variable, but a transport or the agent may build a path from a name in one.
std::optional<std::string> refusal_for_guest(const protocol::Message& order);

}  // namespace psbench::bench
