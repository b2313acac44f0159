#include "psbench/results/analysis/evidence.h"

#include <algorithm>

namespace psbench::results {

Evidence::Evidence(const Case& of) : measured(of) {
  for (const auto& [host, counters] : of.counters) accumulate(totals, counters);
  for (const Repetition& repetition : of.repetitions) {
    seconds += repetition.seconds;
    wire_bytes += static_cast<double>(repetition.wire_bytes);
  }
  for (const Task& task : of.tasks)
    link_ends += static_cast<double>(task.links * of.repetitions.size());
  for (const auto& [role, cost] : of.roles) {
    if (role == of.receiver) receiver = cost;
    busiest_share = std::max(busiest_share, 1 - cost.waiting_share);
    working_share += 1 - cost.waiting_share;
  }
  // Its one role is the mean of ranks that send and ranks that receive.
  if (of.params.strategy == "broadcast") working_share *= 2;
}

double Evidence::total(const std::string& key) const {
  return find_counter(totals, key).value_or(0);
}

HostCounter Evidence::largest(const std::function<bool(const std::string&)>& wanted) const {
  HostCounter most;
  for (const auto& [host, counters] : measured.counters) {
    for (const auto& [key, value] : counters) {
      if (value > most.value && wanted(key)) most = {value, key, host};
    }
  }
  return most;
}

}  // namespace psbench::results
