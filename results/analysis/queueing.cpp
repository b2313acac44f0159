#include "psbench/results/analysis/queueing.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "psbench/results/analysis/network_rules.h"

namespace psbench::results {
namespace {

// Waking a thread, or interrupt moderation, adds less than this to an RTT.
constexpr double kLongQueueUs = 300;
// Those delays are part of the minimum RTT too, so on a shorter path they add less.
constexpr double kShortQueueInMinRtts = 8;
// An operation that lasts more RTTs than this has the data to build a long queue.
constexpr double kRttsInASmallOperation = 20;
// Shares of the RTT by which it varies.
constexpr double kSteadyRtt = 0.5;
constexpr double kErraticRtt = 0.9;
constexpr double kSpikyRtt = 1;
// A lone segment's ACK may be delayed until the reply.
constexpr double kSegmentsInAQueue = 1.5;
// Two hosts that take turns each have data outstanding for half of the time.
constexpr double kSending = 1.0 / 3;
constexpr double kWaitingForCpus = 0.1;
constexpr double kAlike = 0.8;
constexpr double kMostlyStalled = 0.5;

// The median operation's time over the mean's. A full link slows every operation alike, whereas
// timeouts and preemption stall a few, and leave the link idle meanwhile.
double unstalled_share(const Case& measured) {
  if (!measured.latency_us || !measured.steps_per_s) return 1;
  return measured.latency_us->p50 / 1e6 * *measured.steps_per_s;
}

// Otherwise the median operation is that of the faster links.
bool links_keep_step(const Case& measured) {
  std::vector<double> rates;
  for (const std::vector<double>& row : measured.link_mb_per_s)
    rates.insert(rates.end(), row.begin(), row.end());
  if (rates.empty()) rates = measured.worker_mb_per_s;
  if (rates.empty()) return false;
  const auto [slowest, fastest] = std::minmax_element(rates.begin(), rates.end());
  return *slowest >= kAlike * *fastest;
}

// Whether something other than a queue shows in the operations' times, and explains the RTT.
bool stalls_explain(const Queueing& found, const Evidence& evidence, bool lossy) {
  const Case& measured = evidence.measured;
  if (lossy) {
    // An RTT can vary by more than its mean only if most samples are far below that mean, so no
    // queue stands. This also holds where every operation is long enough to meet a timeout.
    if (!evidence.is_short_of_cpu() && found.deviation_us > kSpikyRtt * found.rtt_us) return true;
    const double variation = links_keep_step(measured) ? kSteadyRtt : kErraticRtt;
    return found.deviation_us > variation * found.rtt_us &&
           unstalled_share(measured) < kMostlyStalled;
  }
  // A shaper lets operations catch up after a stall, but those take less than the queue's RTT.
  return evidence.is_short_of_cpu() && links_keep_step(measured) &&
         unstalled_share(measured) < kAlike &&
         measured.latency_us.value_or(Latency{}).p50 >= found.rtt_us;
}

Queueing queueing_at(const Counters& counters, const Evidence& evidence, bool lossy) {
  const auto count = [&](const char* key) { return find_counter(counters, key).value_or(0); };
  Queueing found{.rtt_us = count("tcp/mean_rtt_us"),
                 .min_rtt_us = count("tcp/min_rtt_us"),
                 .deviation_us = count("tcp/mean_rtt_deviation_us")};
  const double excess_us = found.rtt_us - found.min_rtt_us;
  const double busy_seconds = count("tcp/busy_seconds");
  const bool is_long = excess_us > std::max(kLongQueueUs, found.min_rtt_us / 2);
  const bool is_short =
      excess_us > kShortQueueInMinRtts * found.min_rtt_us && evidence.ends_idle() && !lossy &&
      evidence.measured.latency_us.value_or(Latency{}).p50 < kRttsInASmallOperation * found.rtt_us;
  if (busy_seconds < kSending * evidence.seconds || !(is_long || is_short) ||
      stalls_explain(found, evidence, lossy))
    return found;

  // Late readers and timeouts raise the mean RTT too, but by spikes. Where either is at work, only
  // a long and steady delay is a queue.
  const bool steady = found.deviation_us < kSteadyRtt * found.rtt_us;
  const bool has_spikes = lossy || evidence.is_short_of_cpu();
  const bool stands = is_long ? steady || (!has_spikes && evidence.cpus.queued < kWaitingForCpus)
                              : steady && !has_spikes;
  const double in_flight = count("tcp/segments_sent") / busy_seconds * found.rtt_us / 1e6;
  if (stands && in_flight >= kSegmentsInAQueue) {
    found.kind = Queueing::Kind::Standing;
  } else if (evidence.ends_idle()) {
    found.kind = Queueing::Kind::Unclear;
  }
  return found;
}

}  // namespace

Queueing find_queueing(const Evidence& evidence) {
  Queueing strongest;
  if (evidence.seconds <= 0 || !evidence.over_tcp() || !evidence.ends_wait() ||
      evidence.cpus_are_full())
    return strongest;
  const auto& hosts = evidence.measured.counters;
  // A host that sends only requests and replies has its ACKs delayed.
  const double least_bytes =
      evidence.total("tcp/bytes_sent") / static_cast<double>(hosts.size()) / 10;
  const bool lossy = lost_share(evidence) > 0;
  for (const auto& [host, counters] : hosts) {
    if (find_counter(counters, "tcp/bytes_sent").value_or(0) < least_bytes) continue;
    const Queueing found = queueing_at(counters, evidence, lossy);
    if (std::tie(found.kind, found.rtt_us) > std::tie(strongest.kind, strongest.rtt_us))
      strongest = found;
  }
  return strongest;
}

}  // namespace psbench::results
