#include "psbench/bench/study/repetition.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "psbench/bench/engine/task.h"
#include "psbench/bench/study/case_plan.h"
#include "psbench/bench/study/job_report.h"
#include "psbench/bench/study/pair_traffic.h"
#include "psbench/results/analysis/summary.h"

namespace psbench::bench {
namespace {

std::uint64_t whole(double count) { return std::llround(count); }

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

// Pushes and reads of one server share its links, and so take the same time.
results::RateMatrix rates_by_server(const Workload& workload,
                                    const std::vector<PairTraffic>& traffic) {
  if (workload.servers == 0) return {};
  results::RateMatrix rates(workload.workers, std::vector<double>(workload.servers));
  for (const PairTraffic& pair : traffic) {
    if (!pair.has_server()) continue;
    const auto [server, worker] = std::minmax(pair.sender->task, pair.receiver->task);
    rates[worker.index][server.index] = pair.operations() *
                                        static_cast<double>(workload.bytes_with(server.index)) /
                                        kBytesPerMb / pair.seconds;
  }
  return rates;
}

// A tensor's padding travels as often as the rest of it. In a hybrid step that differs between the
// links of the servers and those among the workers.
std::uint64_t wire_bytes_of(const Workload& workload, const std::vector<PairTraffic>& traffic) {
  std::uint64_t served = 0;
  std::uint64_t among_workers = 0;
  for (const PairTraffic& pair : traffic)
    (pair.has_server() ? served : among_workers) += pair.bytes;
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

// On one host everything counts, and otherwise what crosses between hosts.
results::HostTraffic busiest_host(const std::vector<PairTraffic>& traffic) {
  const bool all_local = std::ranges::all_of(traffic, &PairTraffic::is_local);
  std::map<std::string, results::HostTraffic> hosts;
  for (const PairTraffic& pair : traffic) {
    if (pair.is_local() && !all_local) continue;
    hosts[pair.receiver->record.host].bytes_in += whole(pair.bytes_per_operation);
    hosts[pair.sender->record.host].bytes_out += whole(pair.bytes_per_operation);
  }
  const auto& [name, most] = *std::ranges::max_element(
      hosts, {}, [](const auto& host) { return host.second.bytes_in + host.second.bytes_out; });
  return {name, most.bytes_in, most.bytes_out};
}

void record_links(const Workload& workload, const std::vector<PairTraffic>& traffic,
                  results::Case& measured) {
  measured.links.clear();
  for (const PairTraffic& pair : traffic) {
    measured.links.push_back(
        {pair.sender->task.name(), pair.receiver->task.name(), whole(pair.bytes_per_operation)});
    // The NICs' counters are checked against these.
    const char* key =
        pair.is_local() ? "payload/bytes_from_this_host" : "payload/bytes_from_other_hosts";
    measured.counters[pair.receiver->record.host][key] += static_cast<double>(pair.bytes);
  }
  if (workload.sync) measured.busiest_host = busiest_host(traffic);
}

void record_nics(const Workload& workload, std::vector<results::NicTraffic> nics,
                 results::Case& measured, results::Repetition& figures) {
  if (nics.empty()) return;
  const double operations = static_cast<double>(figures.payload_bytes) /
                            static_cast<double>(workload.bytes_of_all_workers());
  std::vector<double>& rates = figures.nic_rates.emplace();
  for (results::NicTraffic& nic : nics) {
    rates.push_back(nic.mb_per_s);
    for (std::uint64_t* bytes : {&nic.bytes_in, &nic.bytes_out})
      *bytes = whole(static_cast<double>(*bytes) / operations);
  }
  measured.nics = std::move(nics);
}

void note_batches(const Workload& workload, const Pattern& pattern, results::Case& measured) {
  bool batched = false;
  std::uint64_t largest_packed = 0;
  for (const results::TaskRecord& task : measured.tasks) {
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

void note_gpu_sharing(const std::vector<PairTraffic>& traffic, results::Case& measured) {
  const bool shared = std::ranges::any_of(traffic, [](const PairTraffic& pair) {
    return fact_of(pair.sender->record, "gpu.uuid") == fact_of(pair.receiver->record, "gpu.uuid");
  });
  measured.shared_gpu = shared;
  if (shared) {
    add_note(measured,
             "both ends of a link share one GPU: without staging, its rate is memory bandwidth, "
             "not a link's");
  }
}

// While a queue never drains, operations end at the rate that the path can carry. So if the last
// quarter of the run had such a queue and fell behind, the path is overloaded. Background traffic
// builds queues of its own. Beside it, only a backlog counts that chance cannot explain: near
// capacity, random arrivals leave one of about the square root of their number.
results::OpenLoop open_loop_of(const Workload& workload, const Pacing& pacing, bool has_background,
                               const std::vector<protocol::Report>& reports) {
  constexpr double kTolerableShare = 0.015;
  const auto operations = static_cast<double>(workload.iters);
  const double by_chance = pacing.arrivals == Arrivals::Poisson ? 2 * std::sqrt(operations) : 1;
  results::OpenLoop loop{pacing.operations_per_s * workload.workers};
  results::Histogram lateness;
  for (const protocol::Report& report : reports) {
    const Measurement& spent = report.measurement;
    lateness.merge(spent.lateness);
    const bool gave_up =
        std::ranges::min_element(spent.links, {}, &LinkMeasurement::rounds)->rounds <
        workload.iters;
    const double tolerable = std::max(kTolerableShare * operations,
                                      spent.fell_behind && !has_background ? 1 : by_chance);
    loop.overloaded =
        loop.overloaded || gave_up || spent.backlog_seconds * pacing.operations_per_s > tolerable;
  }
  loop.lateness_us = lateness.latency_us();
  return loop;
}

results::Repetition figures_of(const Workload& workload, const Pattern& pattern,
                               const Timing& timing, const std::vector<PairTraffic>& traffic) {
  const std::vector<protocol::Report>& reports = timing.reports;
  results::Repetition figures{.wire_bytes = wire_bytes_of(workload, traffic),
                              .link_mb_per_s = rates_by_server(workload, traffic)};
  const bool several_hosts = !std::ranges::all_of(traffic, &PairTraffic::is_local);
  const std::vector<double> operations = operations_by_worker(workload, reports, traffic);
  results::Histogram latency;
  std::uint64_t messages = 0;
  double slowest_worker = 0;
  double fastest_worker = HUGE_VAL;
  for (const protocol::Report& report : reports) {
    const Measurement& spent = report.measurement;
    messages += spent.received_chunks;
    double seconds = std::ranges::max_element(spent.links, {}, &LinkMeasurement::seconds)->seconds;
    // An open loop lasts until the end of its schedule, even if the last operation ends sooner.
    if (workload.pacing && report.task.role == Role::Worker)
      seconds =
          std::max(seconds, operations[report.task.index] / workload.pacing->operations_per_s);
    // A worker's operation ends with the add, at whichever end that is. But hosts start a little
    // apart, and only a server's own clock spans all of its workers.
    if (report.task.role == Role::Worker || several_hosts)
      figures.seconds = std::max(figures.seconds, seconds);
    if (report.task.role != Role::Worker) continue;
    const std::uint64_t own_bytes = whole(
        operations[report.task.index] * static_cast<double>(workload.bytes_of(report.task.index)));
    figures.payload_bytes += own_bytes;
    figures.worker_mb_per_s.push_back(static_cast<double>(own_bytes) / kBytesPerMb / seconds);
    latency.merge(spent.latency);
    if (seconds > slowest_worker) {
      figures.stalled_share = spent.stalled_share;
      figures.shortest_operation_us = spent.shortest_operation_us;
    }
    slowest_worker = std::max(slowest_worker, seconds);
    fastest_worker = std::min(fastest_worker, seconds);
  }
  for (const PairTraffic& pair : traffic) {
    figures.link_rates.push_back(static_cast<double>(pair.bytes) / kBytesPerMb / pair.seconds);
    figures.link_blocked_shares.push_back(std::min(1.0, pair.blocked_seconds / figures.seconds));
  }
  const auto payload = static_cast<double>(figures.payload_bytes);
  figures.mb_per_s = payload / kBytesPerMb / figures.seconds;
  if (const auto busbw_per_algbw = pattern.accounting().busbw_per_algbw) {
    figures.algbw_mb_per_s = figures.mb_per_s / workload.workers;
    figures.busbw_mb_per_s = figures.mb_per_s / workload.workers * *busbw_per_algbw;
  }
  figures.messages = messages;
  figures.disturbance = disturbance_of(timing.counters, figures.seconds);
  figures.latency_us = latency.latency_us();
  figures.latency_histogram = latency.stored();
  if (has_shares(workload))
    record_shares(worker_rates_between(workload, reports, 0, fastest_worker), figures);
  for (const Role role : {reports.front().task.role, reports.back().task.role})
    figures.roles[role_name(role)] = cost_of(role, reports, payload / 1e9);
  return figures;
}

void record_tasks(const Workload& workload, const Timing& timing, results::Case& measured) {
  measured.tasks.clear();
  for (const protocol::Report& report : timing.reports) {
    results::TaskRecord& task = measured.tasks.emplace_back(report.record);
    task.role = role_name(report.task.role);
    task.index = report.task.index;
    task.bytes = workload.data_bytes(report.task);
    if (const auto fact = task.in_force.find(transport::kEmulatedFact);
        fact != task.in_force.end()) {
      measured.emulated = fact->second;
    }
    for (const std::string& note : report.notes) add_note(measured, note);
  }
}

}  // namespace

bool has_shares(const Workload& workload) {
  return workload.workers > 1 && !make_pattern(workload)->accounting().lockstep;
}

results::Disturbance disturbance_of(const std::map<std::string, results::Counters>& by_host,
                                    double timed_seconds) {
  const auto worst_share = [&](const std::string& key) {
    std::optional<double> worst;
    for (const auto& [host, counters] : by_host) {
      const auto lost = results::find_counter(counters, key);
      const double sampled = results::counter_or_zero(counters, "seconds");
      // Otherwise the counters tell mostly of the time around the timed part.
      if (lost && sampled > 0 && timed_seconds >= sampled / 2)
        worst = std::max(worst.value_or(0), std::min(1.0, *lost / sampled));
    }
    return worst;
  };
  return {worst_share("cgroup/throttled_seconds"), worst_share("cpu/lost_seconds")};
}

results::Repetition record_timing(const Workload& workload, const Timing& timing,
                                  results::Case& measured) {
  const std::unique_ptr<Pattern> pattern = make_pattern(workload);
  const std::vector<PairTraffic> traffic = traffic_by_pair(*pattern, timing.reports);
  record_tasks(workload, timing, measured);
  note_long_paths(measured);
  measured.receiver = role_name(pattern->accounting().receiver);
  for (const auto& [host, counters] : timing.counters)
    results::accumulate(measured.counters[host], counters);
  record_links(workload, traffic, measured);
  note_batches(workload, *pattern, measured);
  if (measured.tasks.front().in_force.contains("gpu.uuid")) note_gpu_sharing(traffic, measured);
  results::Repetition figures = figures_of(workload, *pattern, timing, traffic);
  if (workload.pacing) {
    figures.open_loop = open_loop_of(workload, *workload.pacing,
                                     !measured.params.text("background").empty(), timing.reports);
  }
  if (workload.replay) figures.step = step_times_of(workload, timing.reports, traffic);
  record_nics(workload, traffic_by_nic(*pattern, timing.reports), measured, figures);
  return figures;
}

void add_repetition(const Workload& workload, results::Repetition figures,
                    results::Case& measured) {
  if (workload.seconds > 0 || (workload.replay && workload.pacing)) {
    measured.params.set("iters", std::max<std::uint64_t>(
                                     1, figures.payload_bytes / workload.bytes_of_all_workers()));
  }
  measured.repetitions.push_back(std::move(figures));
  results::summarise(measured);
}

}  // namespace psbench::bench
