#include "psbench/results/analysis/queueing.h"

#include <algorithm>
#include <tuple>

#include "psbench/results/analysis/network_rules.h"

namespace psbench::results {
namespace {

// Waking a thread, or interrupt moderation, adds less than this to an RTT.
constexpr double kLongQueueUs = 300;
// Those delays are part of the minimum RTT too, so on a shorter path they add less.
constexpr double kShortQueueInMinRtts = 8;
// An operation that lasts more RTTs than this has enough data to build a long queue.
constexpr double kRttsInASmallOperation = 20;
// These thresholds apply to the RTT's deviation, as a share of its mean.
constexpr double kSteadyRtt = 0.5;
constexpr double kSpikyRtt = 1;
// A queue needs more than one segment in flight, since a lone segment's ACK may just be delayed.
constexpr double kSegmentsInAQueue = 1.5;
// Two hosts that take turns each have data outstanding for half of the time.
constexpr double kSending = 1.0 / 3;
// These are shares of a launch's time.
constexpr double kWaitingForCpus = 0.1;
constexpr double kTimeToSpare = 0.9;
constexpr double kSomeStalls = 0.2;
constexpr double kMostlyStalled = 0.75;
constexpr double kHalfIdleLink = 0.5;
constexpr double kMostlyIdleLink = 0.2;
// Linux delays an ACK by at least this.
constexpr double kDelayedAckUs = 40'000;
constexpr double kWakeUpUs = 50;

bool has_long_delay(const Queueing& found) {
  return found.rtt_us - found.min_rtt_us > std::max(kLongQueueUs, found.min_rtt_us / 2);
}

bool is_steady(const Queueing& found) { return found.deviation_us < kSteadyRtt * found.rtt_us; }

double segments_in_flight(const Counters& counters) {
  return counter_or_zero(counters, "tcp/segment_seconds") /
         find_counter(counters, "tcp/busy_seconds").value_or(1);
}

// A receiver delays its ACK until a second segment arrives, and a small send buffer may have no
// room for one. If that is occasional the RTT is unsteady; if not, fewer than two segments are in
// flight.
bool delayed_acks_explain(const Queueing& found, const Counters& counters,
                          const Evidence& evidence) {
  return evidence.median_operation_us > kDelayedAckUs && fills_small_send_buffer(evidence) &&
         (!is_steady(found) || segments_in_flight(counters) < 2);
}

// If most operations include a timeout, only the shortest shows the link's rate. That is not so for
// an operation that fits into a shaper's burst, which takes less than the RTT. Nor is it so in
// lockstep, where a rank that starts late finds that its data has already arrived.
bool shortest_operation_shows_rate(const Queueing& found, const Evidence& evidence) {
  const bool in_lockstep =
      !has_servers(evidence.measured) || evidence.measured.params.is_on("sync");
  return evidence.shortest_operation_us >= found.rtt_us && !in_lockstep;
}

// Whether retransmission timeouts, and not a full link, raised the RTT.
bool timeouts_explain(const Queueing& found, const Evidence& evidence) {
  // The link's rate is at least that of the median operation, so long stalls mean that it was idle.
  // But other connections may have used it while the slowest one was stalled.
  const double connections = std::max(1.0, evidence.total("tcp/busy_seconds") / evidence.seconds);
  if (connections * (1 - evidence.stalled_share) < kHalfIdleLink) return true;
  if (shortest_operation_shows_rate(found, evidence) &&
      connections * evidence.shortest_operation_us < kMostlyIdleLink * evidence.mean_operation_us)
    return true;
  if (!is_steady(found) && evidence.stalled_share > kMostlyStalled) return true;
  // The RTT's deviation can exceed its mean only if most samples are far below that mean, which
  // excludes a standing queue. This test works even if every operation includes a timeout.
  return !evidence.is_short_of_cpu() && found.deviation_us > kSpikyRtt * found.rtt_us;
}

// A shaper's burst also makes operations fast after a stall, but then they take less than the RTT.
bool preemption_idled_the_link(const Queueing& found, const Evidence& evidence) {
  return evidence.is_short_of_cpu() && evidence.stalled_share > kSomeStalls &&
         evidence.median_operation_us >= found.rtt_us;
}

// Whether only the network can account for the operations' time. They must be uniform, shorter than
// the delayed-ACK timer, and longer than both all tasks' work and a round trip through all tasks.
bool only_the_path_explains(const Queueing& found, const Evidence& evidence) {
  const double hops = 2 * static_cast<double>(evidence.measured.tasks.size());
  return evidence.stalled_share < kSomeStalls && evidence.serial_work < kTimeToSpare &&
         evidence.median_operation_us < kDelayedAckUs &&
         evidence.median_operation_us > hops * (found.min_rtt_us + kWakeUpUs);
}

// Whether the raised RTT shows a standing queue, once the other causes have been excluded.
bool is_standing_queue(const Queueing& found, const Counters& counters, const Evidence& evidence,
                       bool lossy) {
  const bool is_long = has_long_delay(found);
  if (is_long && !lossy && only_the_path_explains(found, evidence)) return true;
  if (segments_in_flight(counters) < kSegmentsInAQueue) return false;
  // Slow readers and retransmission timeouts also raise the mean RTT, but in spikes. With loss or a
  // shortage of CPU, therefore, require a long and steady delay.
  if (lossy || evidence.is_short_of_cpu()) return is_long && is_steady(found);
  return is_steady(found) || (is_long && evidence.cpus.queued < kWaitingForCpus);
}

Queueing::Kind kind_of(const Queueing& found, const Counters& counters, const Evidence& evidence) {
  using Kind = Queueing::Kind;
  const bool lossy = lost_share(evidence) > 0;
  const bool is_short = found.rtt_us - found.min_rtt_us > kShortQueueInMinRtts * found.min_rtt_us &&
                        evidence.ends_idle() && !lossy &&
                        evidence.median_operation_us < kRttsInASmallOperation * found.rtt_us;
  if (!has_long_delay(found) && !is_short) return Kind::None;
  if (lossy && timeouts_explain(found, evidence)) return Kind::None;
  if (!lossy && preemption_idled_the_link(found, evidence))
    return evidence.stalled_share > kHalfIdleLink ? Kind::None : Kind::Unclear;
  if (delayed_acks_explain(found, counters, evidence)) return Kind::None;
  if (!is_standing_queue(found, counters, evidence, lossy))
    return evidence.ends_idle() ? Kind::Unclear : Kind::None;
  // A busy receiver that is preempted builds its own backlog, which lasts for up to a time slice.
  const bool may_be_backlog =
      evidence.is_short_of_cpu() && !evidence.ends_idle() && found.rtt_us < kTimeSliceUs;
  return may_be_backlog ? Kind::Unclear : Kind::Standing;
}

}  // namespace

Queueing find_queueing(const Evidence& evidence) {
  Queueing strongest;
  if (evidence.seconds <= 0 || !evidence.over_tcp() || !evidence.ends_wait() ||
      evidence.cpus_are_full())
    return strongest;
  const auto& hosts = evidence.measured.counters;
  // Skip hosts that send only requests and replies, since delayed ACKs inflate their RTT.
  const double least_bytes =
      evidence.total("tcp/bytes_sent") / static_cast<double>(hosts.size()) / 10;
  for (const auto& [host, counters] : hosts) {
    const auto count = [&of = counters](const char* key) { return counter_or_zero(of, key); };
    if (count("tcp/bytes_sent") < least_bytes ||
        count("tcp/busy_seconds") < kSending * evidence.seconds)
      continue;
    Queueing found{.rtt_us = count("tcp/mean_rtt_us"),
                   .min_rtt_us = std::max(count("tcp/min_rtt_us"), count("tcp/mean_base_rtt_us")),
                   .deviation_us = count("tcp/mean_rtt_deviation_us")};
    found.kind = kind_of(found, counters, evidence);
    if (std::tie(found.kind, found.rtt_us) > std::tie(strongest.kind, strongest.rtt_us))
      strongest = found;
  }
  return strongest;
}

}  // namespace psbench::results
