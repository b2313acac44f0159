// The rules that blame the network: its rate, its losses, or the window against its round trip.
#pragma once

#include <optional>
#include <vector>

#include "psbench/results/analysis/evidence.h"
#include "psbench/results/analysis/findings.h"

namespace psbench::results {

std::optional<Finding> find_full_nic(const Evidence& evidence);
/// A full link whose rate is not known, shown by its queue or by its flow control.
std::optional<Finding> find_full_path(const Evidence& evidence);
/// The ends wait, and the evidence neither shows a full link nor excludes one.
std::optional<Finding> find_unclear_path(const Evidence& evidence);
std::optional<Finding> find_loss(const Evidence& evidence);
std::optional<Finding> find_full_window(const Evidence& evidence);
std::optional<Finding> find_round_trips(const Evidence& evidence);

/// `unacknowledged` segments may just not have been answered when the counters were read.
double lost_segments(const Counters& counters, double unacknowledged);

/// The share of TCP's segments that were lost, or 0 if they were too few to matter.
double lost_share(const Evidence& evidence);

/// Whether TCP's send buffer is too small for one burst, and the senders have more to send.
bool fills_small_send_buffer(const Evidence& evidence);

/// Whether a counter's key is that of an RDMA port's sequence errors or timeouts.
bool counts_rdma_retries(const std::string& key);

/// A host whose NICs counted too little to have brought it its payload.
struct Bypass {
  std::string host;
  std::vector<std::string> nics;
  double counted_bytes = 0;
  double payload_bytes = 0;
};

std::vector<Bypass> find_bypasses(const Case& measured);

}  // namespace psbench::results
