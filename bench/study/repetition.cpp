#include "psbench/bench/study/repetition.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "psbench/bench/engine/task.h"
#include "psbench/bench/study/case_plan.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

results::RoleCost cost_of(Role role, const std::vector<protocol::Report>& reports,
                          double gigabytes) {
  results::RoleCost cost;
  double total = 0;
  double adding = 0;
  double verifying = 0;
  double waiting = 0;
  for (const protocol::Report& report : reports) {
    if (report.task.role != role) continue;
    const Measurement& spent = report.measurement;
    total += spent.thread_seconds;
    adding += spent.adding_seconds;
    verifying += spent.verifying_seconds;
    waiting += spent.waiting_seconds;
    cost.cpu_seconds_per_gb += spent.cpu_seconds / gigabytes;
    cost.peak_memory_bytes = std::max(cost.peak_memory_bytes, report.memory.peak_own);
    cost.peak_rss_bytes = std::max(cost.peak_rss_bytes, report.memory.peak_rss);
  }
  // The parts are timed one by one, and so may add up to a little more than the whole.
  total = std::max(total, adding + verifying + waiting);
  cost.adding_share = adding / total;
  cost.verifying_share = verifying / total;
  cost.waiting_share = waiting / total;
  cost.moving_share = std::max(0.0, 1 - (adding + verifying + waiting) / total);
  return cost;
}

// With each server, over the time until the last of its links had finished.
std::vector<double> rates_by_server(const Workload& workload, const TaskPlan& worker,
                                    const Measurement& spent) {
  std::vector<double> seconds(workload.servers);
  for (std::size_t link = 0; link < worker.links.size(); ++link) {
    if (const TaskId peer = worker.links[link].peer; peer.role == Role::Server)
      seconds[peer.index] = std::max(seconds[peer.index], spent.link_seconds.at(link));
  }
  std::vector<double> rates;
  for (std::uint32_t server = 0; server < workload.servers; ++server) {
    rates.push_back(static_cast<double>(workload.iters * workload.bytes_with(server)) /
                    kBytesPerMb / seconds[server]);
  }
  return rates;
}

// What one end of a link received from the other.
struct Arrival {
  const protocol::Report* sender = nullptr;
  const protocol::Report* receiver = nullptr;
  std::uint64_t bytes = 0;

  [[nodiscard]] bool is_local() const { return sender->record.host == receiver->record.host; }
};

std::vector<Arrival> arrivals_in(const Workload& workload, const Pattern& pattern,
                                 const std::vector<protocol::Report>& reports) {
  std::vector<Arrival> arrivals;
  for (const protocol::Report& report : reports) {
    for (std::size_t index = 0; const LinkPlan& link : pattern.plan(report.task).links) {
      arrivals.push_back({&reports.at(position_of(link.peer, workload)), &report,
                          report.measurement.link_received_bytes.at(index++)});
    }
  }
  return arrivals;
}

// A tensor's padding travels as often as the rest of it. In a hybrid step that differs between the
// links of the servers and those among the workers.
std::uint64_t wire_bytes_of(const Workload& workload, const Pattern& pattern,
                            const std::vector<protocol::Report>& reports) {
  std::uint64_t served = 0;
  std::uint64_t among_workers = 0;
  for (const auto& [sender, receiver, bytes] : arrivals_in(workload, pattern, reports)) {
    const bool has_server =
        sender->task.role == Role::Server || receiver->task.role == Role::Server;
    (has_server ? served : among_workers) += bytes;
  }
  const auto unpadded = [](std::uint64_t received, const Workload& part) {
    const std::uint64_t padding = part.padding_moved();
    return padding == 0 ? received : received - received / (part.bytes() + padding) * padding;
  };
  if (workload.serves_dense()) return unpadded(served, workload);
  Workload dense = workload;
  dense.sparse.clear();
  Workload sparse = workload;
  sparse.words = sparse.padding_bytes = 0;
  return unpadded(served, sparse) + unpadded(among_workers, dense);
}

// What the NICs' counters are checked against.
void count_payload(const Workload& workload, const Pattern& pattern,
                   const std::vector<protocol::Report>& reports, results::Case& measured) {
  for (const Arrival& each : arrivals_in(workload, pattern, reports)) {
    const char* key =
        each.is_local() ? "payload/bytes_from_this_host" : "payload/bytes_from_other_hosts";
    measured.counters[each.receiver->record.host][key] += static_cast<double>(each.bytes);
  }
}

// On one host everything counts, and otherwise what crosses between hosts.
results::HostTraffic busiest_host(const Workload& workload, const Pattern& pattern,
                                  const std::vector<protocol::Report>& reports) {
  std::map<std::string, results::HostTraffic> hosts;
  for (const protocol::Report& report : reports)
    hosts[report.record.host].name = report.record.host;
  for (const Arrival& each : arrivals_in(workload, pattern, reports)) {
    if (each.is_local() && hosts.size() > 1) continue;
    hosts[each.receiver->record.host].bytes_in += each.bytes / workload.iters;
    hosts[each.sender->record.host].bytes_out += each.bytes / workload.iters;
  }
  return std::max_element(hosts.begin(), hosts.end(),
                          [](const auto& a, const auto& b) {
                            return a.second.bytes_in + a.second.bytes_out <
                                   b.second.bytes_in + b.second.bytes_out;
                          })
      ->second;
}

void note_batches(const Workload& workload, const Pattern& pattern, results::Case& measured) {
  bool batched = false;
  std::uint64_t largest_packed = 0;
  for (const results::Task& task : measured.tasks) {
    batched = batched || parse_count(results::fact_of(task, kBatchFact)) > 1;
    largest_packed = std::max(
        largest_packed, parse_count(results::fact_of(task, transport::kPackedFact)).value_or(0));
  }
  std::set<std::string> methods;
  for (const Shard& stripe : pattern.stripes()) {
    if (stripe.scatter)
      methods.insert(stripe.chunk * kernels::kWordBytes <= largest_packed ? "packed" : "gathered");
  }
  if (measured.blocks) measured.blocks->method = fmt::format("{}", fmt::join(methods, " and "));
  if (workload.batch > 1 && !batched) {
    add_note(measured,
             "--batch had no effect: the transport takes one message at a time, or no transfer has "
             "more");
  }
}

void note_gpu_sharing(const Workload& workload, const Pattern& pattern, results::Case& measured) {
  const auto gpu_of = [&](TaskId task) {
    return measured.tasks.at(position_of(task, workload)).in_force.at("gpu.uuid");
  };
  bool shared = false;
  for (const TaskId task : workload.tasks()) {
    for (const LinkPlan& link : pattern.plan(task).links)
      shared = shared || gpu_of(task) == gpu_of(link.peer);
  }
  measured.shared_gpu = shared;
  if (shared) {
    add_note(measured,
             "both ends of a link share one GPU: without staging, its rate is memory bandwidth, "
             "not a link's");
  }
}

}  // namespace

bool any_paused(const std::vector<protocol::Report>& reports) {
  return std::any_of(reports.begin(), reports.end(), [](const auto& each) { return each.paused; });
}

results::Disturbance disturbance_of(const std::map<std::string, results::Counters>& by_host,
                                    double timed_seconds) {
  const auto worst_share = [&](const std::string& key) {
    std::optional<double> worst;
    for (const auto& [host, counters] : by_host) {
      const auto lost = results::find_counter(counters, key);
      const double sampled = results::find_counter(counters, "seconds").value_or(0);
      // Otherwise the counters tell mostly of the time around the timed part.
      if (lost && sampled > 0 && timed_seconds >= sampled / 2)
        worst = std::max(worst.value_or(0), std::min(1.0, *lost / sampled));
    }
    return worst;
  };
  return {worst_share("cgroup/throttled_seconds"), worst_share("cpu/lost_seconds")};
}

results::Repetition figures_of(const Workload& workload, const Timing& timing) {
  const std::vector<protocol::Report>& reports = timing.reports;
  const std::unique_ptr<Pattern> pattern = make_pattern(workload);
  const std::uint64_t each_worker = workload.iters * workload.bytes();
  results::Repetition figures{.payload_bytes = each_worker * workload.workers};
  const bool several_hosts = std::any_of(reports.begin(), reports.end(), [&](const auto& report) {
    return report.record.host != reports.front().record.host;
  });
  figures.wire_bytes = wire_bytes_of(workload, *pattern, reports);
  results::Histogram latency;
  std::uint64_t messages = 0;
  double slowest_worker = 0;
  for (const protocol::Report& report : reports) {
    const Measurement& spent = report.measurement;
    messages += spent.received_chunks;
    const double seconds = *std::max_element(spent.link_seconds.begin(), spent.link_seconds.end());
    // A worker's operation ends with the add, at whichever end that is. But hosts start a little
    // apart, and only a server's own clock spans all of its workers.
    if (report.task.role == Role::Worker || several_hosts)
      figures.seconds = std::max(figures.seconds, seconds);
    if (report.task.role != Role::Worker) continue;
    if (workload.servers > 0)
      figures.link_mb_per_s.push_back(rates_by_server(workload, pattern->plan(report.task), spent));
    figures.worker_mb_per_s.push_back(static_cast<double>(each_worker) / kBytesPerMb / seconds);
    latency.merge(spent.latency);
    if (seconds > slowest_worker) figures.stalled_share = spent.stalled_share;
    slowest_worker = std::max(slowest_worker, seconds);
  }
  const auto payload = static_cast<double>(figures.payload_bytes);
  figures.mb_per_s = payload / kBytesPerMb / figures.seconds;
  if (const auto busbw_per_algbw = pattern->accounting().busbw_per_algbw) {
    figures.algbw_mb_per_s = figures.mb_per_s / workload.workers;
    figures.busbw_mb_per_s = figures.mb_per_s / workload.workers * *busbw_per_algbw;
  }
  figures.messages = messages;
  figures.disturbance = disturbance_of(timing.counters, figures.seconds);
  figures.latency_us = latency.latency_us();
  for (const Role role : {reports.front().task.role, reports.back().task.role})
    figures.roles[role_name(role)] = cost_of(role, reports, payload / 1e9);
  return figures;
}

void record_tasks(const Workload& workload, const Timing& timing, results::Case& measured) {
  measured.tasks.clear();
  for (const protocol::Report& report : timing.reports) {
    results::Task& task = measured.tasks.emplace_back(report.record);
    task.role = role_name(report.task.role);
    task.index = report.task.index;
    task.bytes = workload.data_bytes(report.task);
    if (const auto fact = task.in_force.find(transport::kEmulatedFact);
        fact != task.in_force.end()) {
      measured.emulated = fact->second;
    }
    for (const std::string& note : report.notes) add_note(measured, note);
  }
  const std::unique_ptr<Pattern> pattern = make_pattern(workload);
  note_long_paths(measured);
  measured.receiver = role_name(pattern->accounting().receiver);
  for (const auto& [host, counters] : timing.counters)
    results::accumulate(measured.counters[host], counters);
  count_payload(workload, *pattern, timing.reports, measured);
  if (workload.sync) measured.busiest_host = busiest_host(workload, *pattern, timing.reports);
  note_batches(workload, *pattern, measured);
  if (measured.tasks.front().in_force.contains("gpu.uuid"))
    note_gpu_sharing(workload, *pattern, measured);
}

void add_repetition(const Workload& workload, const Timing& timing, results::Case& measured) {
  measured.repetitions.push_back(figures_of(workload, timing));
  record_tasks(workload, timing, measured);
  results::summarise(measured);
}

}  // namespace psbench::bench
