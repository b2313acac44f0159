// What files from earlier releases leave unsaid.
#pragma once

#include <algorithm>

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

/// Up to 0.3.0 only a case's name told whether a parameter of a later release was at its default,
/// and whether the user had fixed the iterations.
inline bool is_named(const Case& any, const std::string& key) {
  if (any.named_params) return std::ranges::count(*any.named_params, key) > 0;
  static const Params first;
  return (key != "iters" && first.has(key)) || any.name.find("/" + key + "=") != std::string::npos;
}

/// Up to 0.3.0 a case did not describe its pattern, and there were only these strategies.
inline PatternTraits pattern_of(const Case& any) {
  if (any.pattern) return *any.pattern;
  const std::string& name = any.params.strategy();
  const bool sums_everywhere = name == "allreduce" || name == "hybrid";
  const bool uncut = name == "broadcast" || any.algorithm == "doubling";
  return {.pushes = name == "push" || name == "both" || name == "hybrid",
          .reads = name == "pull" || name == "both" || name == "hybrid",
          .reduces = sums_everywhere || name == "reduce-scatter",
          .rooted = name == "broadcast",
          .whole_vector = sums_everywhere || name == "broadcast",
          .segments = uncut ? 1 : any.params.workers()};
}

/// Up to 0.3.0 a case did not record its `timing`, which then follows from how it was asked for.
inline std::string effective_timing(const Case& any, const Context& context) {
  if (any.timing) return *any.timing;
  if (any.soak) return "duration";
  const auto min_time = context.sweep.find("min_time");
  return min_time != context.sweep.end() && min_time->second != "0" ? "min-time" : "iters";
}

/// Up to 0.3.0 only the reason told that wrong data had failed a case.
inline bool had_wrong_data(const Case& any) {
  return any.status == status::kFailed &&
         any.corrupt.value_or(any.reason.value_or("").find("verification failed") !=
                              std::string::npos);
}

}  // namespace psbench::results
