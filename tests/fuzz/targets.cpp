#include "targets.h"

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <stdexcept>

#include "psbench/base/errors.h"
#include "psbench/base/text.h"
#include "psbench/bench/control/protocol.h"
#include "psbench/bench/import/import.h"
#include "psbench/bench/launch/cluster_files/cluster_file.h"
#include "psbench/bench/launch/cluster_files/host_names.h"
#include "psbench/bench/patterns/schedule/schedule_file.h"
#include "psbench/bench/patterns/schedule/traffic.h"
#include "psbench/bench/spec/jobs/generators.h"
#include "psbench/bench/spec/models/checkpoint.h"
#include "psbench/bench/spec/parameters.h"
#include "psbench/bench/spec/sweep.h"
#include "psbench/bench/spec/sweep_file.h"
#include "psbench/bench/spec/traffic_matrix.h"
#include "psbench/bench/study/check/switches/switch_tree.h"
#include "psbench/bench/traces/trace_file.h"
#include "psbench/bench/traces/trace_schedule.h"
#include "psbench/results/analysis/summary.h"
#include "psbench/results/format/file.h"
#include "psbench/results/report/formats.h"

namespace psbench::test {
namespace {

template <class Allowed, class Parse>
void tolerating(Parse parse) {
  try {
    parse();
  } catch (const Allowed&) {
    return;
  }
}

void require_harmless(const bench::Cluster& cluster) {
  for (const bench::ClusterHost& host : cluster.hosts) {
    for (const std::string& word : {host.name, host.ssh.user}) {
      if (word.starts_with('-') || word.find_first_of(" \t\n'\"`$;&|<>()\\") != std::string::npos)
        throw std::logic_error("a shell or ssh could misread " + word);
    }
  }
}

void cluster_file(const std::string& text) {
  tolerating<FileError>([&] {
    const bench::Cluster cluster = bench::parse_cluster_file(text, "file").cluster;
    require_harmless(cluster);
    std::vector<std::string> names;
    for (const bench::ClusterHost& host : cluster.hosts) names.push_back(host.name);
    for (const bench::TaskLocation& location : bench::lay_out(cluster, names, 3, 2, 0).servers) {
      if (location.agent >= names.size()) throw std::logic_error("a server is on no host");
    }
  });
}

void control_message(const std::string& text) {
  std::string once;
  tolerating<bench::protocol::ChannelError>(
      [&] { once = bench::protocol::encode(bench::protocol::decode(text)); });
  if (!once.empty() && bench::protocol::encode(bench::protocol::decode(once)) != once)
    throw std::logic_error("a message changes on its way: " + once);
}

void result_file(const std::string& text) {
  tolerating<FileError>([&] {
    const std::vector<results::Source> sources{{"file", results::parse_document(text, "file")}};
    for (const std::string& format : results::format_names<results::Report>())
      tolerating<UsageError>([&] { results::render(results::Report(sources), format); });
  });
}

// Whatever is imported must come back from its result file with the same cases, and be shown.
void benchmark_log(const std::string& text) {
  std::optional<results::Document> imported;
  tolerating<FileError>([&] { imported = bench::parse_output(text, "log"); });
  if (!imported) return;
  const std::vector<results::Source> sources{
      {"log", results::parse_document(results::to_json_text(*imported), "its result file")}};
  if (sources.front().document.cases.size() != imported->cases.size())
    throw std::logic_error("the result file has other cases than the log");
  results::render(results::Report(sources), "html");
}

void model_file(const std::string& text) {
  tolerating<UsageError>([&] { bench::parse_model_csv(text); });
  // An index names files, which could be any device's.
  if (text.find("safetensors") == std::string::npos && text.find('\\') == std::string::npos)
    tolerating<UsageError>([&] { bench::parse_model_json(text, "."); });
  // With a length that fits, so that the header itself gets tried.
  const std::uint64_t length = text.size();
  std::istringstream file(std::string(reinterpret_cast<const char*>(&length), sizeof length) +
                          text);
  tolerating<UsageError>([&] { bench::read_safetensors_header(file); });
}

// Whatever is accepted must be listed and planned too.
void try_job(const bench::JobSchedule& job) {
  const bench::Schedule& schedule = *job.schedule;
  if (schedule.ranks > 16) return;
  bench::Workload workload{
      .strategy = "replay", .servers = 0, .workers = schedule.ranks, .words = 1};
  workload.replay = {job.schedule, {}, bench::sent_bytes_by_rank(schedule, {})};
  static_cast<void>(bench::make_pattern(workload)->plan({bench::Role::Worker, 0}));
}

void schedule_file(const std::string& text) {
  tolerating<UsageError>([&] { try_job({bench::parse_schedule(text), {}}); });
}

// The trace is tried alone, and as that of two ranks.
void try_trace(const std::optional<bench::RankTrace>& trace) {
  if (!trace) return;
  std::vector<bench::RankTrace> traces{*trace};
  tolerating<UsageError>([&] { try_job(bench::schedule_of_traces(traces, 2)); });
  traces.emplace_back(*trace).rank = trace->rank.value_or(0) ^ 1U;
  try_job(bench::schedule_of_traces(traces, 0));
}

void json_trace(const std::string& text) {
  std::istringstream stream(text);
  tolerating<UsageError>([&] { try_trace(bench::read_json_trace(stream)); });
}

void pickled_trace(const std::string& text) {
  tolerating<UsageError>([&] { try_trace(bench::read_pickled_trace(text)); });
}

void requests_file(const std::string& text) {
  tolerating<UsageError>([&] { bench::parse_requests(text); });
}

void model_config(const std::string& text) {
  const auto config = nlohmann::json::parse(text, nullptr, false);
  if (!config.is_object()) return;
  tolerating<UsageError>([&] {
    const bench::Transformer model = bench::transformer_of(config);
    for (const auto& [generate, degrees] : {std::pair(&bench::training_step, "tp2-pp2-fsdp2"),
                                            {&bench::kv_transfer, "tp2"},
                                            {&bench::expert_layer, "ep2"}})
      try_job(generate({model, bench::Parallelism::parse(degrees).completed(0), 2, 100}));
  });
}

void matrix_file(const std::string& text) {
  tolerating<UsageError>([&] { bench::parse_matrix(text); });
}

void switches_file(const std::string& text) {
  tolerating<FileError>([&] {
    const bench::Cabling cabling = bench::parse_cabling(text, "file");
    std::vector<std::string> names;
    std::map<std::string, results::SwitchPort> ports;
    for (const bench::Cable& cable : cabling.cables) {
      if (cable.to.switch_.empty()) throw std::logic_error("a switch has no name");
      if (names.size() < 64 && ports.emplace(cable.host, cable.to).second)
        names.push_back(cable.host);
    }
    for (const bench::Pairing& round : bench::SwitchTree(cabling, names, ports).rounds()) {
      std::set<std::uint32_t> busy;
      for (const bench::Pair pair : round) {
        if (!busy.insert(pair.from).second || !busy.insert(pair.to).second)
          throw std::logic_error("a host is in two pairs of a round");
      }
    }
  });
}

void sweep_file(const std::string& text) {
  // These take a file's name, which could be any device's.
  for (const char* word : {"model", "matrix", "replay", "requests", "\\"}) {
    if (lower_case(text).find(word) != std::string::npos) return;
  }
  tolerating<FileError>([&] {
    std::vector<bench::Grid> grids;
    for (const auto& [name, grid] : bench::parse_sweep_file(text, "file").groups)
      grids.push_back(grid);
    // Making many cases is slow, and shows nothing new.
    tolerating<UsageError>([&] { bench::combine(grids, {}, 200); });
  });
}

void host_ranges(const std::string& text) {
  tolerating<UsageError>([&] {
    const bench::Cluster cluster{bench::parse_hosts(text)};
    require_harmless(cluster);
    if (cluster.hosts.empty() || cluster.hosts.size() > bench::kMostHosts)
      throw std::logic_error("the number of hosts is out of bounds");
  });
}

void flag_value(const std::string& text) {
  tolerating<UsageError>([&] { require_harmless(bench::parse_host_list(text)); });
  tolerating<UsageError>([&] { bench::check_interface(text); });
  for (const bench::Parameter& parameter : bench::parameters()) {
    // These look at the file system.
    if (parameter.name == "transport" || parameter.placeholder.ends_with("FILE")) continue;
    tolerating<UsageError>([&] { bench::check_axis({parameter.name, {text}}); });
  }
}

}  // namespace

const std::map<std::string, void (*)(const std::string&)>& fuzz_targets() {
  static const std::map<std::string, void (*)(const std::string&)> targets{
      {"cluster-file", cluster_file},
      {"control-message", control_message},
      {"flag-value", flag_value},
      {"host-ranges", host_ranges},
      {"model-file", model_file},
      {"result-file", result_file},
      {"matrix-file", matrix_file},
      {"schedule-file", schedule_file},
      {"recorder-pickle", pickled_trace},
      {"recorder-json", json_trace},
      {"profiler-trace", json_trace},
      {"requests-file", requests_file},
      {"model-config", model_config},
      {"sweep-file", sweep_file},
      {"switches-file", switches_file},
      // The readers share their way in. Each target's seeds lead the fuzzer to one of them.
      {"nccl-text", benchmark_log},
      {"nccl-json", benchmark_log},
      {"perftest-text", benchmark_log},
      {"perftest-json", benchmark_log},
      {"iperf3-text", benchmark_log},
      {"iperf3-json", benchmark_log},
      {"ucx-perftest", benchmark_log},
      {"osu", benchmark_log},
      {"google-benchmark", benchmark_log}};
  return targets;
}

}  // namespace psbench::test
