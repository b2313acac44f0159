#include "targets.h"

#include <sstream>
#include <stdexcept>

#include "psbench/bench/cluster/protocol.h"
#include "psbench/bench/error.h"
#include "psbench/bench/layout/cluster_file.h"
#include "psbench/bench/layout/host_names.h"
#include "psbench/bench/model/model.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/suite/sweep.h"
#include "psbench/results/error.h"
#include "psbench/results/file.h"
#include "psbench/results/report/report.h"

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
  tolerating<results::FileError>([&] {
    const bench::Cluster cluster = bench::parse_cluster_file(text, "file").cluster;
    require_harmless(cluster);
    std::vector<std::string> names;
    for (const bench::ClusterHost& host : cluster.hosts) names.push_back(host.name);
    for (const bench::Seat& seat : bench::lay_out(cluster, names, 3, 2, 0).servers) {
      if (seat.agent >= names.size()) throw std::logic_error("a server is on no host");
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
  tolerating<results::FileError>([&] {
    const std::vector<results::Source> sources{{"file", results::parse_document(text, "file")}};
    for (const results::Format& format : results::formats())
      format.render(results::Report(sources));
  });
}

void model_file(const std::string& text) {
  tolerating<bench::UsageError>([&] { bench::parse_model_csv(text); });
  // With a length that fits, so that the header itself gets tried.
  const std::uint64_t length = text.size();
  std::istringstream file(std::string(reinterpret_cast<const char*>(&length), sizeof length) +
                          text);
  tolerating<bench::UsageError>([&] { bench::read_safetensors_header(file); });
}

void flag_value(const std::string& text) {
  tolerating<bench::UsageError>([&] { require_harmless(bench::parse_host_list(text)); });
  tolerating<bench::UsageError>([&] { bench::check_interface(text); });
  for (const bench::Parameter& parameter : bench::parameters()) {
    // These two look at the file system.
    if (parameter.name == "transport" || parameter.name == "model") continue;
    tolerating<bench::UsageError>([&] { bench::check_axis({parameter.name, {text}}); });
  }
}

}  // namespace

const std::map<std::string, void (*)(const std::string&)>& fuzz_targets() {
  static const std::map<std::string, void (*)(const std::string&)> targets{
      {"cluster-file", cluster_file},
      {"control-message", control_message},
      {"flag-value", flag_value},
      {"model-file", model_file},
      {"result-file", result_file}};
  return targets;
}

}  // namespace psbench::test
