#pragma once

#include <functional>
#include <map>
#include <vector>

#include "psbench/bench/control/protocol.h"

namespace psbench::bench {

using OnInterval = std::function<void(const results::Interval&)>;

/// Adds the tasks' samples up, and reports each interval as soon as all tasks have ended it.
class IntervalRates {
 public:
  IntervalRates(const Job& job, OnInterval on_interval);

  void add(const protocol::Sample& sample);
  [[nodiscard]] const std::vector<results::Interval>& intervals() const { return intervals_; }

 private:
  void close_interval();

  double length_;
  double payload_bytes_;
  std::optional<double> busbw_factor_;
  // A schedule's payload is all that it sends, and its rounds may differ in size.
  bool counts_all_bytes_;
  OnInterval on_interval_;
  std::size_t running_;  // The tasks that had not ended before the open interval.
  std::map<TaskId, std::size_t> samples_from_;
  std::map<std::size_t, std::vector<protocol::Sample>> pending_;  // By the interval's number.
  std::size_t open_ = 0;
  double start_seconds_ = 0;
  double bytes_per_round_ = 0;
  bool over_tcp_ = false;
  std::vector<results::Interval> intervals_;
};

}  // namespace psbench::bench
