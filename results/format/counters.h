// What the kernel, the NICs and the transports count. docs/reference/diagnosis.md lists the keys.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace psbench::results {

/// A key is a path, such as "net/eth0/rx_bytes". A counter that could not be read is absent. Most
/// are cumulative, but a name that begins with "min_" or "mean_" is a gauge.
using Counters = std::map<std::string, double>;

/// InfiniBand's counters of a bad cable, each with the increase that shows one. An odd symbol error
/// is within the specification, and infiniband-diags' example thresholds allow 10.
inline const std::map<std::string, double> kLinkErrorCounters{
    {"symbol_error", 10}, {"port_rcv_errors", 10}, {"link_error_recovery", 1}, {"link_downed", 1}};

/// Returns how much each count grew, and each gauge's later value. A count that fell was reset, and
/// is left out.
Counters counted_between(const Counters& before, const Counters& after);

/// Adds counts, keeps the lesser "min_", and weights each "mean_" by the "bytes_sent" beside it.
void accumulate(Counters& total, const Counters& more);

std::optional<double> find_counter(const Counters& counters, const std::string& key);
inline double counter_or_zero(const Counters& counters, const std::string& key) {
  return find_counter(counters, key).value_or(0);
}

}  // namespace psbench::results
