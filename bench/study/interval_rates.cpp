#include "psbench/bench/study/interval_rates.h"

#include <algorithm>

namespace psbench::bench {

IntervalRates::IntervalRates(const Job& job, OnInterval on_interval)
    : length_(job.interval_seconds),
      payload_bytes_(static_cast<double>(job.workload.bytes_of_all_workers())),
      counts_all_bytes_(job.workload.replay.has_value()),
      on_interval_(std::move(on_interval)),
      running_(job.workload.tasks().size()) {
  if (const auto ratio = make_pattern(job.workload)->accounting().busbw_per_algbw)
    busbw_factor_ = *ratio / job.workload.workers;
  if (counts_all_bytes_) bytes_per_round_ = payload_bytes_;
}

void IntervalRates::add(const protocol::Sample& sample) {
  const std::size_t number = samples_from_[sample.task]++;
  if (number == 0 && !counts_all_bytes_)
    bytes_per_round_ += static_cast<double>(sample.bytes_per_round);
  pending_[number].push_back(sample);
  while (running_ > 0 && pending_[open_].size() == running_) close_interval();
}

void IntervalRates::close_interval() {
  // A shorter remainder would show mostly where it was cut.
  constexpr double kShortestShare = 0.2;
  const std::vector<protocol::Sample> samples = std::move(pending_.extract(open_++).mapped());
  double end = start_seconds_;
  double received = 0;
  double sent_by_tcp = 0;
  std::uint64_t retransmissions = 0;
  for (const protocol::Sample& sample : samples) {
    end = std::max(end, sample.end_seconds);
    received += static_cast<double>(sample.received_bytes);
    sent_by_tcp += static_cast<double>(sample.tcp_bytes_sent);
    retransmissions += sample.retransmissions;
    running_ -= sample.is_last ? 1 : 0;
  }
  results::Interval interval{start_seconds_, end - start_seconds_};
  start_seconds_ = end;
  if (interval.seconds <= 0 || (!intervals_.empty() && interval.seconds < kShortestShare * length_))
    return;
  interval.mb_per_s = received / bytes_per_round_ * payload_bytes_ / kBytesPerMb / interval.seconds;
  if (busbw_factor_) interval.busbw_mb_per_s = *busbw_factor_ * interval.mb_per_s;
  over_tcp_ = over_tcp_ || sent_by_tcp > received / 2;
  if (over_tcp_) {
    interval.retransmissions = retransmissions;
    interval.rtt_us = std::ranges::max(samples, {}, &protocol::Sample::tcp_bytes_sent).rtt_us;
  }
  on_interval_(intervals_.emplace_back(interval));
}

}  // namespace psbench::bench
