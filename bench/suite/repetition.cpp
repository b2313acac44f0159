#include "psbench/bench/suite/repetition.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace psbench::bench {
namespace {

results::RoleCost cost_of(Role role, const std::vector<protocol::Report>& reports,
                          double gigabytes) {
  results::RoleCost cost;
  double total = 0;
  double adding = 0;
  double waiting = 0;
  for (const protocol::Report& report : reports) {
    if (report.task.role != role) continue;
    const Measurement& spent = report.measurement;
    total = std::accumulate(spent.link_seconds.begin(), spent.link_seconds.end(), total);
    adding += spent.adding_seconds;
    waiting += spent.waiting_seconds;
    cost.cpu_seconds_per_gb += spent.cpu_seconds / gigabytes;
    cost.peak_memory_bytes = std::max(cost.peak_memory_bytes, report.memory.peak_own);
    cost.peak_rss_bytes = std::max(cost.peak_rss_bytes, report.memory.peak_rss);
  }
  cost.adding_share = adding / total;
  cost.waiting_share = waiting / total;
  cost.moving_share = 1 - cost.adding_share - cost.waiting_share;
  return cost;
}

std::vector<double> link_rates(const Workload& workload, const Measurement& of_worker) {
  std::vector<double> rates;
  for (std::uint32_t server = 0; server < workload.servers; ++server) {
    const double* streams = &of_worker.link_seconds.at(workload.link_to(server, 0));
    rates.push_back(static_cast<double>(workload.iters * workload.shard(server).bytes()) /
                    results::kBytesPerMb / *std::max_element(streams, streams + workload.streams));
  }
  return rates;
}

void add_note(results::Case& measured, const std::string& note) {
  if (std::find(measured.notes.begin(), measured.notes.end(), note) == measured.notes.end())
    measured.notes.push_back(note);
}

void note_gpu_sharing(results::Case& measured) {
  std::map<std::string, std::set<std::string>> roles_on_gpu;
  for (const results::Task& task : measured.tasks)
    roles_on_gpu[task.in_force.at("gpu.uuid")].insert(task.role);
  const bool shared = std::any_of(roles_on_gpu.begin(), roles_on_gpu.end(),
                                  [](const auto& gpu) { return gpu.second.size() > 1; });
  measured.shared_gpu = shared;
  if (shared) {
    add_note(measured,
             "both ends of a link share one GPU: without staging, its rate is memory bandwidth, "
             "not a link's");
  }
}

}  // namespace

results::Repetition figures_of(const Workload& workload,
                               const std::vector<protocol::Report>& reports) {
  const std::uint64_t each_worker = workload.iters * workload.bytes();
  results::Repetition figures{.payload_bytes = each_worker * workload.workers};
  const bool several_hosts = std::any_of(reports.begin(), reports.end(), [&](const auto& report) {
    return report.record.host != reports.front().record.host;
  });
  results::Histogram latency;
  for (const protocol::Report& report : reports) {
    const Measurement& spent = report.measurement;
    figures.wire_bytes += spent.received_bytes;
    const double seconds = *std::max_element(spent.link_seconds.begin(), spent.link_seconds.end());
    // A worker's operation ends with the add, at whichever end that is. But hosts start a little
    // apart, and only a server's own clock spans all of its workers.
    if (report.task.role == Role::Worker || several_hosts)
      figures.seconds = std::max(figures.seconds, seconds);
    if (report.task.role != Role::Worker) continue;
    figures.link_mb_per_s.push_back(link_rates(workload, spent));
    figures.worker_mb_per_s.push_back(static_cast<double>(each_worker) / results::kBytesPerMb /
                                      seconds);
    latency.merge(spent.latency);
  }
  const auto payload = static_cast<double>(figures.payload_bytes);
  figures.mb_per_s = payload / results::kBytesPerMb / figures.seconds;
  figures.latency_us = latency.latency_us();
  for (const Role role : {Role::Server, Role::Worker}) {
    figures.roles[role_name(role)] = cost_of(role, reports, payload / 1e9);
  }
  return figures;
}

void record_tasks(const Workload& workload, const std::vector<protocol::Report>& reports,
                  results::Case& measured) {
  measured.tasks.clear();
  for (const protocol::Report& report : reports) {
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
  if (measured.params.memory == "cuda") note_gpu_sharing(measured);
}

void add_repetition(const Workload& workload, const std::vector<protocol::Report>& reports,
                    results::Case& measured) {
  measured.repetitions.push_back(figures_of(workload, reports));
  record_tasks(workload, reports, measured);
  results::summarise(measured);
}

}  // namespace psbench::bench
