#include "psbench/bench/study/check/pair_figures.h"

#include <algorithm>
#include <cmath>

#include "psbench/results/analysis/network_rules.h"
#include "psbench/transport/traits.h"

namespace psbench::bench {
namespace {

using results::counter_or_zero;

// A shorter wait for a CPU changes a figure less than noise does.
constexpr double kLeastCpuWait = 0.05;
// Tasks that wait nearly all the time still get some work done.
constexpr double kMostCpuWait = 0.85;
constexpr double kLargestPacketBytes = 9216;
constexpr double kRdmaPacketBytes = 4096;
constexpr double kMostLagSeconds = 0.05;

const protocol::Report& receiver_of(const Timing& timing, std::size_t pair) {
  return timing.reports[pair];
}

const protocol::Report& sender_of(const Timing& timing, std::size_t pair) {
  return timing.reports[timing.reports.size() / 2 + pair];
}

double payload_into(const protocol::Report& receiver) {
  std::uint64_t bytes = 0;
  for (const LinkMeasurement& link : receiver.measurement.links) bytes += link.received_bytes;
  return static_cast<double>(bytes);
}

double timed_seconds_of(const protocol::Report& sender) {
  return std::ranges::max(sender.measurement.links, {}, &LinkMeasurement::seconds).seconds;
}

struct Packets {
  double sent = 0;
  double lost = 0;

  [[nodiscard]] std::optional<double> loss() const {
    return sent > 0 ? std::optional(std::min(1.0, lost / sent)) : std::nullopt;
  }
  [[nodiscard]] std::optional<std::uint64_t> lost_if_any() const {
    return lost > 0 ? std::optional<std::uint64_t>(std::llround(lost)) : std::nullopt;
  }
};

// The counts come from the task's own sockets, or from its host's RDMA ports if it has none. A port
// that cannot count losses gives no sample.
Packets packets_of(const protocol::Report& task, const protocol::Report& peer,
                   const Timing& timing) {
  if (const double sent = counter_or_zero(task.counters, "tcp/segments_sent"); sent > 0) {
    // A sender has had a reply to all that it sent, but nothing answers the last replies.
    const bool replies = task.task.role == Role::Server;
    return {sent, std::round(results::lost_segments(task.counters, replies ? 4 : 0))};
  }
  Packets packets;
  bool counts_losses = false;
  bool lags = false;
  for (const auto& [key, value] : timing.counters.at(task.record.host)) {
    if (!key.starts_with("rdma/")) continue;
    // Out-of-sequence packets show loss on ingress, which is not this host's sending.
    if (results::counts_rdma_retries(key) && key.find("out_of_seq") == std::string::npos) {
      packets.lost += value;
      counts_losses = true;
    }
    if (key.ends_with("/port_xmit_packets") || key.ends_with("/sent_pkts") ||
        key.ends_with("/tx_pkts"))
      packets.sent = std::max(packets.sent, value);
    lags = lags || (key.ends_with("/min_lag_seconds") && value > kMostLagSeconds);
  }
  // bnxt_re's retransmissions are always current, but its packets may be an earlier launch's.
  if (lags) {
    packets.sent = std::max(static_cast<double>(peer.measurement.received_chunks),
                            payload_into(peer) / kRdmaPacketBytes);
  }
  return counts_losses ? packets : Packets{};
}

// These are shares of the timed part. The two ends may wait in turn or at once, so the upper bounds
// are their sums, and `stopped` is that of the worse one.
struct CpuWaits {
  double all = 0;      // The threads could have run, and did not.
  double steal = 0;    // The hypervisor held a CPU, which the kernel may have needed for TCP.
  double stopped = 0;  // The hypervisor or a cgroup's quota kept the threads from running.
};

CpuWaits cpu_waits_of(const Timing& timing, std::size_t pair) {
  const double seconds = timed_seconds_of(sender_of(timing, pair));
  CpuWaits waits;
  for (const protocol::Report* task : {&sender_of(timing, pair), &receiver_of(timing, pair)}) {
    const auto share = [&](const char* key) {
      return counter_or_zero(timing.counters.at(task->record.host), key) / seconds;
    };
    const auto threads =
        static_cast<double>(std::max<std::size_t>(1, task->record.thread_cpus.size()));
    const auto tasks_on_a_host = static_cast<double>(
        std::ranges::count(timing.reports, task->record.host,
                           [](const protocol::Report& each) -> auto& { return each.record.host; }));
    const double lost = share("cpu/lost_seconds");
    const double steal = share("cpu/steal_seconds");
    const double throttled = share("cgroup/throttled_seconds");
    waits.all +=
        std::max({share("cpu/runnable_seconds") / threads / tasks_on_a_host, lost, throttled});
    waits.steal += steal;
    waits.stopped = std::max({waits.stopped, std::min(lost, steal), throttled});
  }
  return waits;
}

// Returns the share of the time in which TCP had data outstanding and room in the receive window.
// The kernel keeps sending then, if the tasks wait for a CPU only briefly.
double share_held_by_network(const protocol::Report& sender) {
  const double streams = std::max(1.0, static_cast<double>(sender.record.links) / 2);
  return (counter_or_zero(sender.counters, "tcp/busy_seconds") -
          counter_or_zero(sender.counters, "tcp/receive_window_limited_seconds")) /
         streams / timed_seconds_of(sender);
}

// TCP's work in interrupts counts too, although the task waits meanwhile.
double busy_share_of(const protocol::Report& task, const Timing& timing) {
  const Measurement& spent = task.measurement;
  const double interrupts =
      counter_or_zero(timing.counters.at(task.record.host), "cpu/interrupt_seconds");
  return std::min(1.0, std::max(spent.thread_seconds - spent.waiting_seconds, interrupts) /
                           spent.thread_seconds);
}

void note_cpu_wait(double share, results::PairFigures& figures) {
  if (share < kLeastCpuWait) return;
  figures.short_of_cpu = true;
  figures.cpu_wait = std::min(share, kMostCpuWait);
}

// A socket also counts as busy while it waits for the ACK of a receiver that is not running, or
// while its own host is stopped. Only short waits are therefore harmless in busy time, and the
// counters do not say whether the waits behind other processes were short.
void note_cpu_waits_of_a_stream(const CpuWaits& waits, const protocol::Report& sender,
                                results::PairFigures& figures) {
  note_cpu_wait(std::max(waits.stopped, std::min(waits.all, 1 - share_held_by_network(sender))),
                figures);
  if (const double most = std::max(waits.all, waits.steal); most >= kLeastCpuWait)
    figures.max_cpu_wait = std::min(most, kMostCpuWait);
}

results::Histogram round_trips_of(const protocol::Report& sender) {
  results::Histogram latency;
  latency.merge(sender.measurement.latency);
  return latency;
}

results::PairFigures figures_of_light_traffic(const Timing& timing, std::size_t pair,
                                              Traffic traffic) {
  const protocol::Report& receiver = receiver_of(timing, pair);
  const Packets packets = packets_of(sender_of(timing, pair), receiver, timing);
  results::PairFigures figures{
      .loss = packets.loss(),
      .lost_packets = packets.lost_if_any(),
      .lost_replies = packets_of(receiver, sender_of(timing, pair), timing).lost_if_any()};
  // The segments of one message may be lost together, so they count as one sample.
  if (figures.loss) {
    figures.packets =
        std::min<std::uint64_t>(std::llround(packets.sent), receiver.measurement.received_chunks);
  }
  if (traffic != Traffic::Pings) return figures;
  const results::Histogram round_trips = round_trips_of(sender_of(timing, pair));
  figures.latency_us = round_trips.quantile(0.5) / 1e3;
  figures.min_latency_us = round_trips.quantile(0) / 1e3;
  note_cpu_wait(cpu_waits_of(timing, pair).all, figures);
  return figures;
}

// Returns an upper bound on the ingress of the host's RDMA ports. Some ports count only packets,
// and some count nothing, or too late.
std::optional<double> bytes_into_rdma_ports(const results::Counters& counters) {
  std::optional<double> bytes;
  for (const auto& [key, value] : counters) {
    if (!key.starts_with("rdma/")) continue;
    if (key.ends_with("/min_lag_seconds") &&
        results::kLagsInALaunch * value > counter_or_zero(counters, "seconds"))
      return std::nullopt;
    if (key.ends_with("/rx_bytes")) bytes = bytes.value_or(0) + value;
    if (key.ends_with("/rcvd_pkts")) bytes = bytes.value_or(0) + value * kLargestPacketBytes;
  }
  return bytes;
}

}  // namespace

results::PairFigures figures_of_pair(const Timing& timing, std::size_t pair, Traffic traffic) {
  if (!is_bulk(traffic)) return figures_of_light_traffic(timing, pair, traffic);
  const protocol::Report& sender = sender_of(timing, pair);
  const protocol::Report& receiver = receiver_of(timing, pair);
  const double seconds = timed_seconds_of(sender);
  results::PairFigures figures{
      .mb_per_s = payload_into(receiver) / kBytesPerMb / seconds,
      .full_rate_loss = packets_of(sender, receiver, timing).loss(),
      .seconds = seconds,
      .busy_share = std::max(busy_share_of(sender, timing), busy_share_of(receiver, timing))};
  if (const double share =
          results::xmit_wait_share(timing.counters.at(sender.record.host), seconds);
      share >= results::kOftenWithoutCredits)
    figures.xmit_wait = share;
  if (traffic != Traffic::Load) {
    note_cpu_waits_of_a_stream(cpu_waits_of(timing, pair), sender, figures);
    return figures;
  }
  // With data in both directions, a CPU-starved host's late ACKs keep its partners' sockets busy,
  // so busy time says nothing about the network.
  note_cpu_wait(cpu_waits_of(timing, pair).all, figures);
  figures.latency_us =
      round_trips_of(sender_of(timing, timing.reports.size() / 4 + pair)).quantile(0.5) / 1e3;
  return figures;
}

bool was_paused(const Timing& timing, std::size_t pair) {
  return sender_of(timing, pair).paused || receiver_of(timing, pair).paused;
}

std::optional<std::string> detour_of(const Timing& timing, std::size_t pair, const RailNic& sender,
                                     const RailNic& receiver, bool one_machine) {
  const protocol::Report& in = receiver_of(timing, pair);
  const protocol::Report& out = sender_of(timing, pair);
  const results::Counters& counters = timing.counters.at(in.record.host);
  const double half = payload_into(in) / 2;
  const bool over_tcp = counter_or_zero(in.counters, "tcp/bytes_received") >= half;
  const auto rdma_bytes = bytes_into_rdma_ports(counters);
  constexpr const char* kSharedMemory = "shared memory";
  if (sender.is_rdma_port) {
    if (over_tcp) return "TCP";
    if (!out.record.nic || (one_machine && rdma_bytes && *rdma_bytes < half)) return kSharedMemory;
    const bool as_meant = out.record.nic == HostDevice{.name = sender.name}.card();
    return as_meant ? std::nullopt : out.record.nic;
  }
  if (over_tcp) {
    const std::string used = results::fact_of(out.record, transport::kInterfaceFact);
    return used.empty() || used == sender.name || sender.is_routed ? std::nullopt
                                                                   : std::optional(used);
  }
  // An interface's counters may lag, but only hosts on one machine can share memory.
  const double counted = counter_or_zero(counters, "net/" + receiver.name + "/rx_bytes");
  const bool by_rdma = out.record.nic && rdma_bytes.value_or(half) >= half;
  return one_machine && counted < half && !by_rdma ? std::optional(kSharedMemory) : std::nullopt;
}

}  // namespace psbench::bench
