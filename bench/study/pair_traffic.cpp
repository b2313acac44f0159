#include "psbench/bench/study/pair_traffic.h"

#include <algorithm>
#include <map>

namespace psbench::bench {
namespace {

using PairsByTasks = std::map<std::pair<TaskId, TaskId>, PairTraffic>;

struct End {
  const protocol::Report* task = nullptr;
  const LinkMeasurement* link = nullptr;
  std::uint32_t stream = 0;

  // The host and the NIC, whose name is empty if the task drove none.
  [[nodiscard]] std::pair<std::string, std::string> port() const {
    return {task->record.host,
            task->nics.empty() ? "" : task->nics[stream % task->nics.size()].name};
  }
};

// Calls visit(from, to) for both directions of each link.
template <class Visit>
void for_each_direction(const Pattern& pattern, const std::vector<protocol::Report>& reports,
                        Visit visit) {
  std::map<std::uint64_t, std::vector<End>> ends_by_id;
  for (const protocol::Report& report : reports) {
    for (std::size_t index = 0; const LinkPlan& link : pattern.plan(report.task).links)
      ends_by_id[link.id].push_back({&report, &report.measurement.links.at(index++), link.stream});
  }
  for (const auto& [id, ends] : ends_by_id) {
    visit(ends.at(0), ends.at(1));
    visit(ends.at(1), ends.at(0));
  }
}

// A send returns once the kernel has the data, so over TCP only the kernel sees all of the wait.
void count_tcp_waits(const std::vector<protocol::Report>& reports, PairsByTasks& pairs) {
  std::map<std::pair<std::string, std::string>, TaskId> owners;
  for (const protocol::Report& report : reports) {
    for (const TcpConnection& each : report.connections)
      owners[{each.local, each.peer}] = report.task;
  }
  for (const protocol::Report& report : reports) {
    for (const TcpConnection& each : report.connections) {
      const auto receiver = owners.find({each.peer, each.local});
      if (receiver == owners.end()) continue;
      const auto pair = pairs.find({report.task, receiver->second});
      if (pair == pairs.end()) continue;
      for (double* seconds : {&pair->second.blocked_seconds, &pair->second.sender_blocked_seconds})
        *seconds = std::max(*seconds, each.blocked_seconds);
    }
  }
}

// A link's payload counts for the worker that sends it, or else for the one that receives it.
std::uint32_t worker_of(TaskId sender, TaskId receiver) {
  return (sender.role == Role::Worker ? sender : receiver).index;
}

double bytes_per_round(const LinkMeasurement& link) {
  return static_cast<double>(link.received_bytes) / static_cast<double>(link.rounds);
}

}  // namespace

std::vector<PairTraffic> traffic_by_pair(const Pattern& pattern,
                                         const std::vector<protocol::Report>& reports) {
  PairsByTasks pairs;
  const auto count = [&](const End& from, const End& to) {
    PairTraffic& pair = pairs[{from.task->task, to.task->task}];
    pair.sender = from.task;
    pair.receiver = to.task;
    pair.bytes += to.link->received_bytes;
    pair.bytes_per_operation += bytes_per_round(*to.link);
    // A push ends when its worker has the acknowledgement, which may come on a link of its own.
    if (to.task->task.role == Role::Server)
      pair.seconds = std::max(pair.seconds, from.link->seconds);
    if (to.link->received_bytes == 0) return;
    if (to.task->task.role == Role::Worker) pair.seconds = std::max(pair.seconds, to.link->seconds);
    pair.sender_blocked_seconds = std::max(pair.sender_blocked_seconds, from.link->blocked_seconds);
    // If the two ends' waits add up to more than the run, both waited at once for at least the
    // excess. This bound needs no synchronised clocks.
    pair.blocked_seconds =
        std::max(pair.blocked_seconds, from.link->blocked_seconds + to.link->blocked_seconds -
                                           std::max(from.link->seconds, to.link->seconds));
  };
  for_each_direction(pattern, reports, count);
  std::erase_if(pairs, [](const auto& each) { return each.second.bytes == 0; });
  count_tcp_waits(reports, pairs);
  std::vector<PairTraffic> moved;
  for (const auto& [tasks, pair] : pairs) moved.push_back(pair);
  return moved;
}

std::vector<double> operations_by_worker(const Workload& workload,
                                         const std::vector<protocol::Report>& reports,
                                         const std::vector<PairTraffic>& traffic) {
  std::vector<PairTraffic> sums(workload.workers);
  for (const PairTraffic& pair : traffic) {
    PairTraffic& sum = sums[worker_of(pair.sender->task, pair.receiver->task)];
    sum.bytes += pair.bytes;
    sum.bytes_per_operation += pair.bytes_per_operation;
  }
  // A rank that sends nothing is in a collective, where all links run the same rounds.
  const auto rounds = static_cast<double>(reports.back().measurement.links.at(0).rounds);
  std::vector<double> operations;
  for (const PairTraffic& sum : sums)
    operations.push_back(sum.bytes > 0 ? sum.operations() : rounds);
  return operations;
}

std::vector<double> worker_rates_between(const Workload& workload,
                                         const std::vector<protocol::Report>& reports, double begin,
                                         double end) {
  struct Moved {
    double bytes = 0;
    double per_round = 0;
  };
  std::vector<Moved> by_worker(workload.workers);
  Moved all;
  for_each_direction(*make_pattern(workload), reports, [&](const End& from, const End& to) {
    const LinkMeasurement& link = *to.link;
    if (!link.progress) return;
    const double rounds = link.progress->rounds_at(end, link.rounds, link.seconds) -
                          link.progress->rounds_at(begin, link.rounds, link.seconds);
    for (Moved* sum : {&by_worker[worker_of(from.task->task, to.task->task)], &all}) {
      sum->bytes += rounds * bytes_per_round(link);
      sum->per_round += bytes_per_round(link);
    }
  });
  std::vector<double> rates;
  for (std::uint32_t worker = 0; worker < workload.workers; ++worker) {
    const Moved& moved = by_worker[worker].per_round > 0 ? by_worker[worker] : all;
    rates.push_back(moved.bytes / moved.per_round * static_cast<double>(workload.bytes_of(worker)) /
                    kBytesPerMb / (end - begin));
  }
  return rates;
}

std::vector<results::NicTraffic> traffic_by_nic(const Pattern& pattern,
                                                const std::vector<protocol::Report>& reports) {
  if (std::ranges::none_of(reports, [](const auto& each) { return each.nics.size() > 1; }))
    return {};
  std::map<std::pair<std::string, std::string>, results::NicTraffic> ports;
  for (const protocol::Report& report : reports) {
    for (const HostDevice& nic : report.nics) {
      ports[{report.record.host, nic.name}] = {
          .host = report.record.host,
          .name = nic.name,
          .gbit_per_s = nic.has_true_rate ? std::optional(nic.gbit_per_s) : std::nullopt};
    }
  }
  std::map<std::pair<std::string, std::string>, double> seconds;
  for_each_direction(pattern, reports, [&](const End& from, const End& to) {
    if (from.port() == to.port()) return;  // The NIC loops it back, short of its port.
    for (const End* end : {&from, &to}) {
      if (!ports.contains(end->port())) continue;
      results::NicTraffic& port = ports[end->port()];
      (end == &to ? port.bytes_in : port.bytes_out) += to.link->received_bytes;
      seconds[end->port()] = std::max(seconds[end->port()], end->link->seconds);
    }
  });
  std::vector<results::NicTraffic> all;
  for (auto& [key, port] : ports) {
    if (seconds[key] > 0)
      port.mb_per_s =
          static_cast<double>(port.bytes_in + port.bytes_out) / kBytesPerMb / seconds[key];
    all.push_back(port);
  }
  return all;
}

}  // namespace psbench::bench
