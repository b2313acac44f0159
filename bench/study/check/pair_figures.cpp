#include "psbench/bench/study/check/pair_figures.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "psbench/results/analysis/network_rules.h"

namespace psbench::bench {
namespace {

using results::find_counter;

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

// By the task's own sockets, or else by its host's RDMA ports.
Packets packets_of(const protocol::Report& task, const Timing& timing) {
  if (const double sent = find_counter(task.counters, "tcp/segments_sent").value_or(0); sent > 0) {
    // A sender has had a reply to all that it sent, but nothing answers the last replies.
    const bool replies = task.task.role == Role::Server;
    return {sent, std::round(results::lost_segments(task.counters, replies ? 4 : 0))};
  }
  Packets packets;
  for (const auto& [key, value] : timing.counters.at(task.record.host)) {
    // What came out of sequence was lost on the way in.
    if (results::counts_rdma_retries(key) && key.find("out_of_seq") == std::string::npos)
      packets.lost += value;
    if (key.ends_with("/port_xmit_packets") || key.ends_with("/sent_pkts")) packets.sent += value;
  }
  return packets;
}

bool is_short_of_cpu(const protocol::Report& task, const Timing& timing) {
  const results::Counters& counters = timing.counters.at(task.record.host);
  const auto share = [&](const char* key) {
    return find_counter(counters, key).value_or(0) / counters.at("seconds");
  };
  return share("cpu/runnable_seconds") >= 0.5 || share("cgroup/throttled_seconds") >= 0.1;
}

double median_latency(const protocol::Report& sender) {
  results::Histogram latency;
  latency.merge(sender.measurement.latency);
  return latency.latency_us().p50;
}

}  // namespace

results::PairFigures figures_of_pair(const Timing& timing, std::size_t pair, Traffic traffic) {
  const std::size_t pairs = timing.reports.size() / 2;
  const protocol::Report& receiver = timing.reports[pair];
  const protocol::Report& sender = timing.reports[pairs + pair];
  const Packets packets = packets_of(sender, timing);
  if (traffic == Traffic::Pings || traffic == Traffic::Trickle) {
    return {.latency_us =
                traffic == Traffic::Pings ? std::optional(median_latency(sender)) : std::nullopt,
            .loss = packets.loss(),
            .lost_packets = packets.lost_if_any(),
            .lost_replies = packets_of(receiver, timing).lost_if_any()};
  }
  const auto& bytes = receiver.measurement.link_received_bytes;
  const auto& seconds = sender.measurement.link_seconds;
  results::PairFigures figures{.mb_per_s = std::accumulate(bytes.begin(), bytes.end(), 0.0) /
                                           kBytesPerMb /
                                           *std::max_element(seconds.begin(), seconds.end()),
                               .full_rate_loss = packets.loss()};
  if (is_short_of_cpu(sender, timing) || is_short_of_cpu(receiver, timing))
    figures.short_of_cpu = true;
  if (traffic == Traffic::Load)
    figures.latency_us = median_latency(timing.reports[pairs + pairs / 2 + pair]);
  return figures;
}

}  // namespace psbench::bench
