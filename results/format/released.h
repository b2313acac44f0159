// What files from earlier releases leave unsaid.
#pragma once

#include "psbench/results/format/document.h"

namespace psbench::results {

/// Up to 0.2.0 transports did not describe their facts, and these were the only ones with a role.
inline const FactKeys& fact_keys_of(const Case& any) {
  static const FactKeys implied{.route = "ucx.lanes",
                                .link_rate = "verbs.link_gbit_per_s",
                                .port = {"verbs.device", "verbs.port"},
                                .varying = {"tcp.sndbuf", "tcp.rcvbuf"}};
  return any.fact_keys ? *any.fact_keys : implied;
}

}  // namespace psbench::results
