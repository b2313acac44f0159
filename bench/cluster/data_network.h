#pragma once

#include <string>
#include <vector>

#include "psbench/bench/cluster/protocol.h"

namespace psbench::bench {

/// For each site, the address at which its peers reach it: on `interface`, a name or a network,
/// unless that is empty; else loopback if all are on one host; else the one that is known to work
/// for control. Throws UsageError if a host has none.
std::vector<Interface> choose_data_addresses(const std::vector<protocol::Welcome>& sites,
                                             const std::string& interface);

inline const Interface kLoopback{"lo", "127.0.0.1", 8};

}  // namespace psbench::bench
