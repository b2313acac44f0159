#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include "psbench/bench/cli/command.h"
#include "psbench/bench/error.h"
#include "psbench/bench/host/host.h"
#include "psbench/bench/suite/parameters.h"
#include "psbench/bench/suite/runner.h"
#include "psbench/results/json.h"
#include "psbench/results/report/text.h"
#include "psbench/transport/registry.h"

namespace psbench::bench {
namespace {

struct OptionInfo {
  std::string key;
  std::string default_value;
  std::string help;
  std::vector<std::string> choices;
  PSBENCH_FIELDS(key, default_value, help, choices)
};

struct TransportInfo {
  std::string name;
  bool available = false;
  std::optional<std::string> reason;
  std::string summary;
  results::Facts found;
  std::vector<OptionInfo> options;
  PSBENCH_FIELDS(name, available, reason, summary, found, options)
};

struct Info {
  std::string psbench;
  results::Host host;
  std::string kernels;
  std::vector<TransportInfo> transports;
  PSBENCH_FIELDS(psbench, host, kernels, transports)
};

TransportInfo inspect(const std::string& name, Runner& runner) {
  TransportInfo info{.name = name};
  try {
    const transport::Description description = transport::find_transport(name).describe();
    info.summary = description.summary;
    for (const transport::OptionSpec& option : description.options) {
      info.options.push_back({option.key, option.fallback, option.help, option.choices});
    }
    const protocol::Probed& probed =
        runner.probe({.transport = name, .memory = needs_gpu(name) ? "cuda" : "host"}).front();
    info.reason = probed.unavailable;
    info.found = probed.facts;
    for (const auto& [kind, devices] :
         {std::pair("nics", probed.devices.nics), {"gpus", probed.devices.gpus}}) {
      for (const HostDevice& device : devices) {
        info.found[kind] += fmt::format("{}{}", info.found[kind].empty() ? "" : ", ", device.name);
        if (!device.cpus_near.empty())
          info.found[kind] += fmt::format(" (CPUs {})", results::format_list(device.cpus_near));
      }
    }
  } catch (const std::runtime_error& error) {
    info.reason = error.what();
  }
  info.available = !info.reason;
  return info;
}

std::string host_text(const Info& info) {
  const results::Host& host = info.host;
  results::Table table{.columns = {{"host"}, {host.name}}};
  table.rows = {
      {"system", fmt::format("{}, {}", host.os, host.kernel)},
      {"cpu", fmt::format("{}; adding with {}", host.cpu, info.kernels)},
      {"usable",
       fmt::format("CPUs {}: {} cores on {} NUMA node(s){}", results::format_list(host.cpus),
                   host.cores, host.numa_nodes,
                   host.cpu_quota ? fmt::format(", quota {:.3g} CPUs", *host.cpu_quota) : "")},
      {"memory", fmt::format("{} MB available of {} MB", host.available_memory_bytes / 1'000'000,
                             host.memory_bytes / 1'000'000)}};
  for (const results::Facts& facts : {host.settings, host.libraries}) {
    for (const auto& [key, value] : facts) table.rows.push_back({key, value});
  }
  return table.text();
}

std::string transport_text(const TransportInfo& info) {
  std::string text = info.reason
                         ? fmt::format("\n{}: cannot run here: {}\n", info.name, *info.reason)
                         : fmt::format("\n{}: usable; {}\n", info.name, info.summary);
  for (const auto& [key, value] : info.found) text += fmt::format("  {}: {}\n", key, value);
  for (const OptionInfo& option : info.options) {
    text +=
        fmt::format("  --set {:<24} {}{}{}\n", option.key + "=" + option.default_value, option.help,
                    option.choices.empty() ? "" : ": ", fmt::join(option.choices, ", "));
  }
  return text;
}

int show_info(const Arguments& arguments) {
  Runner runner({});
  Info info{psbench_version(), runner.hosts().front(), kernels::make_cpu_kernels()->name()};
  for (const std::string& name : transport::transport_names())
    info.transports.push_back(inspect(name, runner));
  if (arguments.has("json")) {
    std::cout << results::dump(info, 1) << "\n";
    return kExitOk;
  }
  std::cout << fmt::format("psbench {}\n\n{}", info.psbench, host_text(info));
  for (const TransportInfo& each : info.transports) std::cout << transport_text(each);
  return kExitOk;
}

}  // namespace

Command info_command() {
  return {"info",
          "Show this machine, and which transports can run on it",
          {{"json", "", "Print JSON", Flag::Kind::Switch}},
          show_info};
}

}  // namespace psbench::bench
